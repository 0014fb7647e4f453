/* A byte count on stderr, if that is a terminal and the work takes long enough. */
#pragma once

#include "epp/util.h"

/* Starts zeroed, but for the first two members. */
struct progress {
	const char *verb, *name;
	int64_t bytes, next_ms;
	bool shown;
};

void progress_add(struct progress *progress, size_t bytes);
void progress_clear(struct progress *progress);
