/* How a sandbox is to be built: what the provider sends a new keeper. */
#pragma once

#include "plugins/local/ids.h"

#define SANDBOX_HOSTNAME "sandbox"
#define SANDBOX_UID 1000
#define SANDBOX_USER "user"
#define SANDBOX_HOME "/home/user"
#define SANDBOX_HOSTS "127.0.0.1 localhost " SANDBOX_HOSTNAME "\n::1 localhost ip6-localhost\n"

struct spec {
	const char *data_dir, *guest;
	const char *storage; /* NULL for the sandbox's own folder */
	json_object *hidden; /* host folders that must not show, even if they lie under /usr */
	struct buf filter;   /* the seccomp program */
	struct ids ids;
	const char *image, *delta; /* layers' ids, as in store.h; either may be NULL */
	int64_t cpu, memory_mb;
};

static inline bool
spec_is_layered(const struct spec *spec)
{
	return spec->image != NULL || spec->delta != NULL;
}

/* The id inside that owns the top of the root. */
static inline uid_t
spec_owner(const struct spec *spec)
{
	return spec->image != NULL ? ids_admin(&spec->ids) : SANDBOX_UID;
}

/* Whether the guest runs as the sandbox's root. */
static inline bool
spec_has_root(const struct spec *spec)
{
	return ids_admin(&spec->ids) == 0;
}
