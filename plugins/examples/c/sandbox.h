/* A provider to start from.  A sandbox is a folder, and commands run on this machine with no isolation. */
#pragma once

#include <epp/plugin.h>

epp_method_fn sandbox_create, sandbox_get, sandbox_list, sandbox_kill, sandbox_set_timeout;
epp_method_fn command_run;
epp_method_fn files_download, files_upload, files_stat, files_list, files_mkdir, files_move, files_remove;

/* The record of the sandbox that the call names. */
json_object *sandbox_load(struct epp_call *call, struct abx_error *err);

/* Where the path under key really is.  The sandbox's folder is both its root and its working directory. */
char *sandbox_locate(struct epp_call *call, const char *key, struct abx_error *err);

/* Kill each process that has mark in its environment, which even a child in a new session inherits. */
void kill_marked(const char *mark);

/* Run a program to its end, with input as its stdin unless that is -1. */
int run_helper(const char *const *argv, int input);

/* The script that ends a sandbox on time. */
extern const char *watchdog;
