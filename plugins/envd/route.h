/* From a sandbox's id to its envd and its ports, by the roster. */
#pragma once

#include "epp/plugin.h"

/* Finds the sandbox, and has envd_serve answer. */
epp_method_fn route_serve;

epp_method_fn route_port_url;

/* Add these variables to those in the sandbox's own file, which each command is given. */
int route_keep_envs(const char *id, json_object *envs, struct abx_error *err);
