/* Commands, terminals and files, in a sandbox's present session. */
#pragma once

#include "plugins/cloud/terminal.h"

/* Vercel never tells a sandbox's variables, so this one lists their names. */
#define SESSION_ENV_NAMES "ABX_ENV_NAMES"

/* For SHELL_METHODS and TERMINAL_METHODS. */
epp_method_fn session_serve;

/* The variables that a running sandbox was made with. */
json_object *session_read_envs(const char *name, struct epp_call *call, struct abx_error *err);
