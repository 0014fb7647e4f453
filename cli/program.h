/* Running one of the host's programs, such as git, to its end.  It has an empty stdin, and dies with abx. */
#pragma once

#include <pipeline.h>

#include "epp/buf.h"
#include "epp/error.h"

/* Starts zeroed, but for the choices. */
struct program {
	int timeout_s;    /* 0 is none */
	off_t file_limit; /* on each file that it writes; 0 is none */

	struct buf out, complaint; /* all of stdout, and the end of stderr */
};

#define auto_program __attribute__((cleanup(program_release)))

void program_release(struct program *program);

/*
 * Returns the command's exit status, which is 255 for a program that is missing.  If it was killed, for an interrupt,
 * the timeout or more than 16 MiB of stdout (ABX_TOO_LARGE), it returns -1.  The command is consumed.
 */
int program_run(struct program *program, pipecmd *command, struct abx_error *err);
