/* Commands that envd runs under the wrapper, whose id is also envd's tag for the process. */
#pragma once

#include "plugins/cloud/wrapper.h"
#include "plugins/envd/script.h"

/* terminal and call are as in struct script. */
int wrapped_start(struct wrapper *wrapper, struct script_process *process, const struct envd *envd,
    const struct command_params *command, json_object *terminal, struct epp_call *call, struct abx_error *err);

/* SIGKILL goes to the whole tree.  ABX_NO_RESOURCE if the command has ended. */
int wrapped_signal(
    const struct envd *envd, const char *id, int64_t number, struct epp_call *call, struct abx_error *err);

/* Append the ids of the commands that have not ended, a line each. */
int wrapped_list_running(const struct envd *envd, struct buf *ids, struct epp_call *call, struct abx_error *err);

/* Of an entry in envd's list: its id and its command line, or NULL if it runs under no wrapper. */
const char *wrapped_id_of(json_object *process);
const char *wrapped_command_of(json_object *process);
