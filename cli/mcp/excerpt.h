/* The start and the end of an output of any length, in bounded memory. */
#pragma once

#include "epp/buf.h"

/* Starts zeroed, but for the limit. */
struct excerpt {
	size_t limit; /* on the bytes that it shows */
	struct buf head, tail;
	uint64_t total;
};

#define auto_excerpt __attribute__((cleanup(excerpt_release)))

void excerpt_release(struct excerpt *excerpt);
void excerpt_add(struct excerpt *excerpt, const char *bytes, size_t len);

/*
 * Move it to the end of text, with a line that says what is left out, and start afresh.  If more may come, the start
 * of an unfinished character stays behind.
 */
void excerpt_drain(struct excerpt *excerpt, bool more_may_come, struct buf *text);
