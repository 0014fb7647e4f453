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
	int stdio[3];     /* -1 leaves the guest's own, which is /dev/null */
	bool on_terminal; /* stdio is a terminal, which is to control the command */
	bool has_channel; /* stdio[0] becomes descriptor 3 instead, and stdin is /dev/null */
};

/* The reaper's pid, or -1 with errno set.  Its report is complete when *ret_report_fd hangs up. */
pid_t reaper_start(const struct launch *launch, int *ret_report_fd);

/* The command's pid, 0 if it is too early to tell, or -1 if the command could not start. */
pid_t reaper_read_report(int report_fd, struct abx_error *err);

/* A wait status, as a shell would give it. */
int reaper_exit_code(int status);

/* SIGKILL the command and all below its reaper; reaper is 0 if that has been killed. */
void reaper_kill_tree(pid_t reaper, pid_t command);
