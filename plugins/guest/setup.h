/* What the provider has told the guest about its sandbox. */
#pragma once

#include "plugins/guest/job.h"
#include "plugins/guest/passwd.h"

struct setup {
	json_object *envs;
	const char *workdir;   /* NULL for each user's home */
	int64_t max_processes; /* 0 for no cap */
	bool limits_memory;
};

extern struct setup setup;

/*
 * "configure" {users?, no_such_user?, user?, workdir?, envs?, max_processes?, limits_memory?}, once, before any other.
 *
 * users is [{name, id, home}], and its first is the default.  Without it the users are the image's own, and the default
 * is user, or else the guest's.  envs go on top of the guest's own environment, which in a container is the image's.
 * The workdir "." is the image's too: the folder in which the guest was started, unless that is the root.
 */
job_fn setup_configure;

/* By name or number; NULL or "" is the default. */
int setup_find_user(const char *name, struct user *ret_user, struct abx_error *err);

/* Where the user's commands start, and relative paths. */
const char *setup_start_folder(const struct user *user);

/* For good, and so only in a child. */
int setup_become(const struct user *user, struct abx_error *err);
