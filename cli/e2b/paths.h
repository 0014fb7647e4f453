/* A sandbox's default user, where a user's relative paths lead, and files as envd describes them. */
#pragma once

#include "cli/e2b/call.h"

/* The engine's routes for files and terminals take no user.  After this, call->user is NULL if they will do. */
int paths_drop_default_user(struct call *call, struct abx_error *err);

/* Newly allocated. */
char *paths_absolute(struct call *call, const char *path, struct abx_error *err);

/* An entry of the engine's, or of shell_verbs.h, as envd's.  A NULL user is the default one. */
json_object *paths_entry(json_object *info);
json_object *paths_stat(const struct connection *engine, const char *user, const char *path, struct abx_error *err);
bool paths_is_folder(json_object *entry);
