/*
 * A kernel: an interpreter that runs code on request, as untrusted as any command.  It has a socket on descriptor 3.
 *
 *     kernel: a JSON object on a line, to say that it is ready
 *     guest:  "STDOUT STDERR SIZE...\n", then a field of each SIZE in bytes: the code, then the name and the value
 *             of each variable for this run.  STDOUT and STDERR are the paths of named pipes
 *     kernel: {exit_code, text?, truncated?, output_files?} on a line, once all its output is written
 *
 * and so on in turns.  SIGINT asks it to abandon the code and reply.  At end-of-file it exits as a script would.
 */
#pragma once

#include "plugins/guest/language.h"
#include "plugins/guest/setup.h"

struct kernel;

/* Either may free the kernel. */
struct kernel_hooks {
	/* reply is NULL the first time, when it has become ready. */
	void (*idle)(json_object *reply, void *arg);
	/* reply is one that it sent just before, or NULL.  err is set if it never was ready or broke the protocol. */
	void (*ended)(int exit_code, json_object *reply, const struct abx_error *err, void *arg);
};

struct kernel *kernel_start(const struct language *language, const struct user *user, json_object *env,
    const struct kernel_hooks *hooks, void *arg, struct abx_error *err);

/* If it still runs, this kills it and all that it started. */
void kernel_free(struct kernel *kernel);

bool kernel_is_idle(const struct kernel *kernel);

/* For an idle kernel.  After the last request it exits. */
void kernel_send(struct kernel *kernel, const char *code, json_object *env, const char *const pipes[2], bool last);

/* As Ctrl-C would. */
void kernel_interrupt(struct kernel *kernel);

/* A process has ended, with this wait status. */
void kernel_child_exited(pid_t pid, int status);
