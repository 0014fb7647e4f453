/* Work on another thread that can be waited for, and given up on. */
#pragma once

#include "cli/interrupt.h"

struct task {
	struct worker worker;
	void (*work)(void *arg);
	void *arg;
	int done_fd;
};

int task_start(struct task *task, void (*work)(void *arg), void *arg, struct abx_error *err);

/* Wait that long (-1 is for ever), or until an interrupt, and then stop it.  True if it had ended by itself. */
bool task_finish(struct task *task, int limit_ms);
