/* A sandbox's default user, where its relative paths lead, and its files as envd describes them. */
#pragma once

#include "cli/e2b/call.h"

/* The engine's routes for what, "files" or "terminals", take no user.  So a call may name only the default one. */
int paths_require_default_user(struct call *call, const char *what, struct abx_error *err);

/* Newly allocated. */
char *paths_absolute(struct call *call, const char *path, struct abx_error *err);

/* The engine's entry as envd's. */
json_object *paths_entry(json_object *info);
json_object *paths_stat(const struct connection *engine, const char *path, struct abx_error *err);
bool paths_is_folder(json_object *entry);
