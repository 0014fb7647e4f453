/* How a sandbox is to be built: what the provider sends a new keeper. */
#pragma once

#include "epp/js.h"

#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_UID 1000
#define SANDBOX_USER "user"
#define SANDBOX_HOME "/home/user"

struct spec {
	const char *data_dir, *guest;
	const char *storage; /* NULL for the sandbox's own folder */
	json_object *hidden; /* host folders that must not show, even if they lie under /usr */
	struct buf filter;   /* the seccomp program */
	int64_t uid_base;    /* 0 when only the caller's own id can be mapped */
	int64_t cpu, memory_mb;
};
