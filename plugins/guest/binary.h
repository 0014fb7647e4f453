/* The guest's program, as a provider copies it to another machine. */
#pragma once

#include "epp/error.h"

struct guest_binary {
	char *path, *bytes;
	size_t len;
	char digest[17]; /* in hex: a name under which a copy can be kept */
};

#define auto_guest_binary __attribute__((cleanup(guest_binary_release)))

/* path is the provider's option "guest"; if that is not set, the one that is installed with local. */
int guest_binary_load(const char *path, struct guest_binary *ret_binary, struct abx_error *err);
void guest_binary_release(struct guest_binary *binary);

/* ABX_UNSUPPORTED, with the remedy, unless it runs on arch, as uname or Go names it.  what is "the image x". */
int guest_binary_check(const struct guest_binary *binary, const char *arch, const char *what, struct abx_error *err);
