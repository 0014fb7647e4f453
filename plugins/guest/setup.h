/* What the provider has told the guest about its sandbox. */
#pragma once

#include "plugins/guest/job.h"

struct user {
	const char *name, *home;
	int64_t id; /* both uid and gid */
};

struct setup {
	json_object *envs;
	int64_t max_processes; /* 0 for no cap */
	bool limits_memory;
};

extern struct setup setup;

/* "configure" {users: [{name, id, home}], no_such_user, envs, max_processes, limits_memory}.  The first user is the
 * default. */
job_fn setup_configure;

/* By name or number; NULL or "" is the default. */
int setup_find_user(const char *name, struct user *ret_user, struct abx_error *err);

/* For good, and so only in a child. */
int setup_become(const struct user *user, struct abx_error *err);
