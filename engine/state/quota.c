#include "engine/state/quota.h"

#include <inttypes.h>

#include "engine/state/roster.h"

#define ASK_THE_ADMIN "Ask for less, or have the engine's admin raise its %s."

struct quota quota;
static int64_t places_held;

static bool
exceeds(int64_t value, int64_t max)
{
	return max > 0 && value > max;
}

int
quota_settle(struct abx_error *err)
{
	if (exceeds(quota.default_memory_mb, quota.max_memory_mb))
		return error_set(err, ABX_BAD_VALUE, "--default-memory is above --max-memory");
	if (exceeds(quota.default_lifetime_s, quota.max_lifetime_s))
		return error_set(err, ABX_BAD_VALUE, "--default-lifetime is above --max-lifetime");
	if (quota.default_memory_mb == 0)
		quota.default_memory_mb = quota.max_memory_mb;
	if (quota.default_lifetime_s == 0)
		quota.default_lifetime_s = exceeds(EPP_LIFETIME_DEFAULT_S, quota.max_lifetime_s)
		    ? quota.max_lifetime_s
		    : EPP_LIFETIME_DEFAULT_S;
	return 0;
}

json_object *
quota_default_memory(const struct account *account)
{
	bool enforces = account->manifest->capabilities & EPP_MEMORY;

	return enforces && quota.default_memory_mb > 0 ? js_int(quota.default_memory_mb) : NULL;
}

static int
check_lifetime(int64_t seconds, struct abx_error *err)
{
	if (!exceeds(seconds, quota.max_lifetime_s))
		return 0;
	error_set(err, ABX_QUOTA, "the sandbox would live for %" PRId64 " s, and this engine allows %" PRId64, seconds,
	    quota.max_lifetime_s);
	return error_suggest(err, ASK_THE_ADMIN, "--max-lifetime");
}

bool
quota_has_room(int64_t count)
{
	return quota.max_sandboxes == 0 || (int64_t)roster_count_live() + places_held + count <= quota.max_sandboxes;
}

int
quota_admit(json_object *params, int64_t count, struct abx_error *err)
{
	if (check_lifetime((int64_t)js_as_number(js_get(params, "timeout")), err) < 0)
		return -1;
	if (exceeds((int64_t)js_as_number(js_get(params, "memory")), quota.max_memory_mb)) {
		error_set(err, ABX_QUOTA, "\"memory\" is above the %" PRId64 " MB that this engine allows",
		    quota.max_memory_mb);
		return error_suggest(err, ASK_THE_ADMIN, "--max-memory");
	}
	if (!quota_has_room(count))
		return error_set(
		    err, ABX_QUOTA, "this engine allows %" PRId64 " sandboxes at once", quota.max_sandboxes);
	places_held += count;
	return 0;
}

void
quota_give_back(int64_t count)
{
	places_held -= count;
}

int
quota_check_renewal(const struct account *account, const char *sandbox_id, int64_t timeout_s, struct abx_error *err)
{
	return quota.max_lifetime_s > 0 ? check_lifetime(roster_age_s(account, sandbox_id) + timeout_s, err) : 0;
}
