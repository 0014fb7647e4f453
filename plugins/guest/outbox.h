/* Bytes on their way to a socket that the guest must not wait for. */
#pragma once

#include "epp/buf.h"

struct outbox {
	struct buf bytes; /* add to these; empty once all is sent */
	size_t sent;
};

/* Send what the socket takes.  On failure the rest is dropped, the other side sees the end, and this returns -1. */
int outbox_flush(struct outbox *outbox, int fd);
