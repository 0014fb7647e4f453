/* A sandbox's cgroups, v2 or v1: for its cpu and memory limits, and for pausing it. */
#pragma once

#include "plugins/local/spec.h"

struct cgroups {
	struct {
		char *path;
		const char *inside; /* where the sandbox sees it, read-only and relative to its root */
	} items[2];
	size_t count;
};

/* Make what the spec asks for, if anything, and note each in the sandbox's folder dir for state_remove. */
int cgroups_create(struct cgroups *cgroups, const struct spec *spec, const char *id, int dir, struct abx_error *err);
int cgroups_enter(const struct cgroups *cgroups, pid_t pid, struct abx_error *err);

/* The path of a v2 cgroup for the sandbox alone: the one that holds its limits, or a new one.  NULL if there is none.
 */
char *cgroups_for_freezing(const struct cgroups *cgroups, const char *id, int dir);

int cgroup_write(const char *cgroup, const char *file, int64_t number, struct abx_error *err);

/* Move this process down into a leaf, since v2 lets only an empty cgroup give its children limits. */
void cgroups_make_way(const char *leaf);
