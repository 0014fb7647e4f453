#include "plugins/cloud/absence.h"

#include "plugins/cloud/memo.h"
#include "plugins/cloud/wait.h"

bool
absence_may_explain(struct epp_call *call, const struct abx_error *err)
{
	struct abx_error cancelled;

	return (err->code == ABX_NETWORK || err->code == ABX_CONNECTION || err->code == ABX_PROVIDER ||
		   err->code == ABX_PROVIDER_TIMEOUT || err->code == ABX_AUTHENTICATION) &&
	    cloud_sleep(call, 0, &cancelled) == 0;
}

/* The servers forget a sandbox at its end, and with it the cause. */
int
absence_gone(const struct cloud *api, const char *id, struct abx_error *err)
{
	memo_forget(id);
	return error_set(err, ABX_NO_SANDBOX, "%s has no sandbox %.100s: it has expired or was killed", api->name, id);
}

int
absence_paused(const char *id, struct abx_error *err)
{
	error_set(err, ABX_BAD_VALUE, "the sandbox %s is paused", id);
	return error_suggest(err, "Resume it first, with `abx sandbox resume`.");
}
