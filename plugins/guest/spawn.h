/* Starting one of abx's own helpers, which takes its requests on stdin, as a link. */
#pragma once

#include "epp/util.h"

#define SPAWN_EXTRA_FD 3

struct spawn {
	const char *path;
	char *const *argv, *const *environment;
	int socket;       /* becomes stdin; stdout and stderr are /dev/null */
	int extra;        /* becomes SPAWN_EXTRA_FD; -1 for none */
	bool own_session; /* so that it outlives the provider's process group */
};

/* The helper's pid, or -1 with errno set.  It is safe among threads. */
pid_t spawn_helper(const struct spawn *helper);
