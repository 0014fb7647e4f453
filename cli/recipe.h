/*
 * What a prepared template is made from.  The engine keeps it as text, with the template: {"version": 1} and either
 * "dockerfile" and "context", or "script" (optional), "from", "uploads" (as upload_plan gives them), "envs" and "user".
 * The paths on this machine are absolute.
 */
#pragma once

#include "cli/command.h"
#include "cli/connection.h"
#include "engine/store/digest.h"

json_object *recipe_from_flags(struct invocation *inv, struct abx_error *err);

/* The recipe of a listed template. */
json_object *recipe_of(json_object *template, struct abx_error *err);

/* The Dockerfile's path within the context, lent. */
const char *recipe_dockerfile(json_object *recipe);

/* The listed template of this name, or NULL. */
json_object *recipe_find(json_object *templates, const char *name);

/* Of the inputs as they are now, for the template name.  Where they lie and their times are no part of it. */
int recipe_fingerprint(const struct connection *connection, json_object *recipe, const char *name,
    json_object *templates, struct digest *ret_digest, struct abx_error *err);
