/* Processes that are under way: listing, signals, input and the size of a terminal. */
#pragma once

#include <bsd/sys/queue.h>

#include "plugins/envd/envd.h"

envd_method_fn processes_list, processes_signal, processes_feed, processes_resize, processes_hang_up;

int processes_hang_up_pid(const struct envd *envd, int64_t pid, struct abx_error *err);

/* envd takes a terminal's input under another name, and does not say which processes have one. */
struct terminal {
	LIST_ENTRY(terminal) entry;
	const struct envd *envd;
	int64_t pid;
};

void processes_add_terminal(struct terminal *terminal, const struct envd *envd, int64_t pid);
void processes_remove_terminal(struct terminal *terminal);
