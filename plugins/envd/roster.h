/* How to reach each sandbox: its domain and tokens, which are kept in the memo so that a command costs one request. */
#pragma once

#include "plugins/envd/control.h"

/*
 * Variables given to a checkpoint's sandbox would replace those that it has.  So they go to the file instead, and this
 * key in its metadata says to look there.
 */
#define ROSTER_ENVS_MARK "abx_envs"

/* Remember what a server's description of a sandbox says. */
int roster_note(json_object *sandbox, struct abx_error *err);

/* Ask the server for its description, and note it. */
json_object *roster_fetch(const char *id, struct epp_call *call, struct abx_error *err);

/* An error if the description is that of a paused sandbox. */
int roster_check_awake(json_object *sandbox, struct abx_error *err);
