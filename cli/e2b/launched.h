/* The processes of a sandbox by their pids, with what envd would know of each and the engine does not. */
#pragma once

#include "cli/e2b/call.h"

/* What a Start asks for, lent from the call's body. */
struct launch {
	const char *cmd, *cwd;
	json_object *args, *envs;
};

/* A terminal's size, from the call's body. */
int launched_read_size(struct call *call, int64_t *cols, int64_t *rows, struct abx_error *err);

/* Append the line of sh that becomes the program, with its variables. */
void launched_write_exec(struct buf *script, const struct launch *launch);

/*
 * A process's note is an object: pid, which is a number; id, which is the engine's name for it; and, if it was started
 * here, config, tag, and last_event for the output that has been passed on.  pty_command.h adds tty and user.
 * Each of these returns a reference.
 */
json_object *launched_add(struct call *call, json_object *id);
json_object *launched_by_id(struct memo *memo, json_object *id);
json_object *launched_select(struct call *call, struct abx_error *err); /* as the body's "process" says */

int64_t launched_pid(json_object *note);
void launched_remove(struct memo *memo, json_object *note);

/* The process's route and then rest, newly allocated. */
char *launched_route(json_object *note, const char *rest);
