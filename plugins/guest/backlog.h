/* The end of a byte stream, in a ring that takes memory only as it fills. */
#pragma once

#include "epp/util.h"

#define BACKLOG_SIZE MIB

struct backlog {
	char *ring;
	size_t allocated;
	int64_t end; /* how many bytes there have ever been */
};

/* The offset of the oldest byte that is still there. */
int64_t backlog_start(const struct backlog *backlog);

/* One read(2) of at most len bytes onto the end. */
ssize_t backlog_read(struct backlog *backlog, int fd, size_t len);
void backlog_add(struct backlog *backlog, const char *text);

/* Lend the bytes at offset, which is from start to end: as many as lie in one piece. */
size_t backlog_peek(const struct backlog *backlog, int64_t offset, const char **ret_bytes);
