/* The cpu and memory limits of a sandbox, on cgroup v2 or v1. */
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
