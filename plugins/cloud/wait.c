#include "plugins/cloud/wait.h"

#include <poll.h>

#define POLL_FIRST_MS 20
#define POLL_LONGEST_MS 1000

int
cloud_sleep(struct epp_call *call, int64_t ms, struct abx_error *err)
{
	struct pollfd cancel = { .fd = call != NULL ? call->cancel_fd : -1, .events = POLLIN };

	return poll(&cancel, 1, (int)ms) > 0 ? error_set(err, ABX_PROVIDER, "cancelled") : 0;
}

int
cloud_poll_pause(struct cloud_poll *poll, struct abx_error *err)
{
	int64_t now_ms = monotonic_ms(), pause_ms = poll->first_ms ?: POLL_FIRST_MS;

	if (poll->deadline_ms == 0)
		poll->deadline_ms = now_ms + poll->limit_ms;
	if (now_ms >= poll->deadline_ms)
		return error_set(
		    err, ABX_PROVIDER_TIMEOUT, "waited %g s for %s", (double)poll->limit_ms / 1000, poll->what);
	poll->first_ms = (int64_t)min_size(pause_ms + (pause_ms + 1) / 2, poll->longest_ms ?: POLL_LONGEST_MS);
	return cloud_sleep(poll->call, (int64_t)min_size(pause_ms, poll->deadline_ms - now_ms), err);
}
