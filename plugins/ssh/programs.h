/* The programs of the provider local, as they are copied to another machine. */
#pragma once

#include "epp/buf.h"
#include "plugins/guest/binary.h"

#define PROGRAMS_MAIN "abx-local"

/* Starts as { 0 }. */
struct programs {
	struct strv names;
	struct guest_binary *files;
	char digest[17]; /* of them all, in hex */
};

#define auto_programs __attribute__((cleanup(programs_release)))

/* folder is the provider's option "programs"; NULL is local's own folder. */
int programs_load(struct programs *programs, const char *folder, struct abx_error *err);
void programs_release(struct programs *programs);

/* ABX_UNSUPPORTED, with the remedy, unless they run on arch.  what is "the machine x". */
int programs_check(const struct programs *programs, const char *arch, const char *what, struct abx_error *err);
