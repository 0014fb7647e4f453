/* OpenSSH's programs.  Any thread may run them. */
#pragma once

#include "epp/error.h"

/* How ssh is to reach a machine. */
struct destination {
	const char *host;
	const char *config;    /* for -F, or NULL for the user's own */
	const char *directory; /* to run ssh in, or NULL */
};

/* A running program.  Starts as OPENSSH_NONE. */
struct openssh {
	pid_t pid;
	int socket; /* to its stdin and stdout; it blocks */
	int errors; /* a file with the start of its stderr */
};

#define OPENSSH_NONE ((struct openssh){ .socket = -1, .errors = -1 })
#define auto_openssh __attribute__((cleanup(openssh_stop)))

/* The command goes to the remote user's login shell.  The host key must be known, and nothing is ever asked. */
int openssh_start(struct openssh *ssh, const struct destination *to, const char *command, struct abx_error *err);
void openssh_stop(struct openssh *ssh);

/* Fill err for an ssh that has closed its stdout, from what it said. */
int openssh_explain(struct openssh *ssh, const struct destination *to, struct abx_error *err);

/* Run a command to its end, which must be a success, and discard its output. */
int openssh_run(const struct destination *to, const char *command, int cancel_fd, struct abx_error *err);

/* Make the files name and name.pub in directory. */
int openssh_make_key(const char *directory, const char *name, struct abx_error *err);
