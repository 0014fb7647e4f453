/* A terminal for another user than the default: a command of theirs, in which util-linux's `script` makes one. */
#pragma once

#include "cli/e2b/launched.h"

/* From then on it is a command, whose note has tty and user. */
int pty_command_start(struct call *call, const struct launch *launch, struct abx_error *err);
int pty_command_resize(struct call *call, json_object *note, struct abx_error *err);
