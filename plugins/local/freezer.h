/* Pausing a sandbox: with cgroup v2's freezer where there is one to be had, and otherwise with SIGSTOP. */
#pragma once

#include "plugins/local/cgroup.h"

struct freezer {
	char *cgroup;       /* once there is one */
	struct buf stopped; /* without one: the pids that were stopped, parents first */
};

/* Returns once nothing in the sandbox runs.  guest is its first process; id and dir are as for cgroups_create. */
int freezer_pause(struct freezer *freezer, const struct cgroups *cgroups, pid_t guest, const char *id, int dir,
    struct abx_error *err);
int freezer_resume(struct freezer *freezer, struct abx_error *err);
