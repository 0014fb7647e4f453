/* Inside the cloud layer: a libcurl handle with the one connection that it keeps, lent to one thread at a time. */
#pragma once

#include <bsd/sys/queue.h>
#include <curl/curl.h>

#include "plugins/cloud/message.h"

struct lane {
	TAILQ_ENTRY(lane) entry;
	char *host;
	CURLM *multi;
	CURL *easy;

	/* Of the transfer in progress. */
	const char *peer;
	struct curl_slist *dial;
	int cancel_fd;
	int64_t silence_ms, quiet_ms;
	bool done;
	CURLcode result;
	char fault[CURL_ERROR_SIZE];
};

#define auto_lane __attribute__((cleanup(lane_discard)))

/* A lane that is set to reach the message's URL; the caller adds its own options. */
struct lane *lane_take(const struct cloud *cloud, const struct cloud_message *message);

/* A lane whose transfer went well returns to the pool; any other hangs up. */
void lane_release(struct lane **slot);
void lane_discard(struct lane **slot);

/* Work until reached(arg), if given, or the transfer's end: 1.  0 at the deadline, -1 on cancellation or silence. */
int lane_drive(struct lane *lane, bool (*reached)(void *), void *arg, int64_t deadline_ms, struct abx_error *err);

/* Describe a transfer that ended badly.  Returns -1. */
int lane_error(const struct lane *lane, bool sent, struct abx_error *err);
