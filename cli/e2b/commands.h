/* Following a command's output to its end. */
#pragma once

#include "cli/e2b/launched.h"

/* For a command that talks with the gateway first.  It gets all the output so far, until it has opened the reply. */
typedef int commands_greet_fn(
    struct call *call, json_object *note, struct buf *output, bool has_ended, struct abx_error *err);

/* greet may be NULL. */
int commands_start(struct call *call, const struct launch *launch, commands_greet_fn *greet, struct abx_error *err);

/* From where the last reader left off. */
int commands_connect(struct call *call, json_object *note, struct abx_error *err);
