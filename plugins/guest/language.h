/* The languages that code can be run in. */
#pragma once

#include "epp/error.h"

struct language {
	const char *name, *program;
	const char *const *args; /* these run the kernel, which they find in $ABX_KERNEL: it would swamp ps */
	const char *kernel;
};

const struct language *language_find(const char *name, struct abx_error *err);
