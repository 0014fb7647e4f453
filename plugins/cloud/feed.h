/* An answer that streams a line for each event. */
#pragma once

#include "plugins/cloud/cloud.h"

#define FEED_LINE_MAX (64 * MIB)

/* Starts as { .stream = cloud_open(...) }. */
struct feed {
	struct cloud_stream *stream;
	struct lines lines;
	bool ended;
};

#define auto_feed __attribute__((cleanup(feed_release)))

/* Hangs up, and leaves the feed ready for another stream. */
void feed_release(struct feed *feed);

/* 1 once more has come or the feed has ended.  0 at the deadline, in monotonic_ms(), however much is waiting. */
int feed_await(struct feed *feed, int64_t deadline_ms, struct abx_error *err);

/* The next line that has come and is not empty, lent until the next call, or NULL.  The last needs no line end. */
const char *feed_line(struct feed *feed, size_t *ret_len);
