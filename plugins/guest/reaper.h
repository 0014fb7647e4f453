/*
 * Each command runs under a subreaper of its own, so all that it starts stays in one tree, setsid or not.  The
 * reaper leaves the command's own process unreaped and exits: the status, and any background job, pass to the guest.
 */
#pragma once

#include "plugins/guest/setup.h"

struct launch {
	const char *cmd, *cwd;
	json_object *args, *env;
	struct user user;
	int stdio[3]; /* -1 leaves the guest's own, which is /dev/null */
};

/* The reaper's one message: a pid, or 0 and why the command could not start. */
struct reaper_report {
	pid_t pid;
	struct abx_error err;
};

/* The reaper's pid, or -1 with errno set.  Its report comes on *ret_report_fd, which is non-blocking. */
pid_t reaper_start(const struct launch *launch, int *ret_report_fd);

/* SIGKILL the command and all below its reaper; reaper is 0 if that has been killed. */
void reaper_kill_tree(pid_t reaper, pid_t command);
