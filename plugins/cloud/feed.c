#include "plugins/cloud/feed.h"

void
feed_release(struct feed *feed)
{
	cloud_stream_release(&feed->stream);
	buf_release(&feed->lines.pending);
	*feed = (struct feed){ 0 };
}

int
feed_await(struct feed *feed, int64_t deadline_ms, struct abx_error *err)
{
	const void *bytes;

	if (feed->lines.pending.len > FEED_LINE_MAX)
		return error_set(err, ABX_EXECUTION, "one event of the answer is over %zu MiB", FEED_LINE_MAX / MIB);

	int ready = monotonic_ms() < deadline_ms ? cloud_await(feed->stream, deadline_ms, err) : 0;
	if (ready <= 0)
		return ready;

	ssize_t len = cloud_read(feed->stream, &bytes, err);
	if (len < 0)
		return -1;
	feed->ended = len == 0;
	buf_add(&feed->lines.pending, feed->ended ? "\n" : bytes, feed->ended ? 1 : len);
	return 1;
}

const char *
feed_line(struct feed *feed, size_t *ret_len)
{
	const char *line;

	while ((line = lines_next(&feed->lines, ret_len)) != NULL && *ret_len == 0)
		continue;
	return line;
}
