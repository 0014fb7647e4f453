#include "plugins/guest/stream.h"

#include <stdio.h>

ssize_t
stream_read(struct stream *stream, void *bytes, size_t capacity)
{
	return stream->read != NULL ? stream->read(stream, bytes, capacity) : read(stream->in, bytes, capacity);
}

ssize_t
stream_write(struct stream *stream, const void *bytes, size_t len)
{
	return stream->write != NULL ? stream->write(stream, bytes, len) : write(stream->out, bytes, len);
}

void
stream_complain(struct stream *stream, const void *bytes, size_t len)
{
	size_t used = strlen(stream->complaint);

	snprintf(stream->complaint + used, sizeof(stream->complaint) - used, "%.*s", (int)len, (const char *)bytes);
}

void
stream_close(struct stream *stream)
{
	close_at(&stream->in);
	close_at(&stream->out);
	if (stream->close != NULL)
		take (&stream->close)(stream);
}
