/* One long-lived byte stream to a sandbox, as a provider's transport supplies it. */
#pragma once

#include "epp/util.h"

struct stream {
	/* Owned; two descriptors even for one socket, so dup it.  Their readiness is what wakes read and write. */
	int in, out;

	/*
	 * Optional, for a stream with TLS or framing of its own.  Both count as read(2) and write(2) do.  read must not
	 * block, and is called until it fails with EAGAIN.  write may block, since the far side always reads.
	 */
	ssize_t (*read)(struct stream *stream, void *bytes, size_t capacity);
	ssize_t (*write)(struct stream *stream, const void *bytes, size_t len);
	void (*close)(struct stream *stream); /* runs after in and out are closed */
	void *state;

	/* For the transport to fill, as from a program's stderr: why the stream ended.  It may be set in close. */
	char complaint[512];
};

#define STREAM_NONE ((struct stream){ .in = -1, .out = -1 })

ssize_t stream_read(struct stream *stream, void *bytes, size_t capacity);
ssize_t stream_write(struct stream *stream, const void *bytes, size_t len);

/* Add to the complaint, as far as it has room. */
void stream_complain(struct stream *stream, const void *bytes, size_t len);

/* Leaves only the complaint.  Closing twice is harmless. */
void stream_close(struct stream *stream);
