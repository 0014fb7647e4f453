/*
 * AgentBox packages.  A package stays where npm put it; each of its providers gets a folder in the store, with a
 * generated manifest and a note of where the package is.  See doc/javascript.md.
 */
#pragma once

#include "cli/connection.h"
#include "engine/store/connection.h"

#define PACKAGE_NOTE "agentbox.json"

/* Returns 1 and its folder if text names a package, and 0 if it may be another kind of source. */
int package_find(const char *text, char **ret_folder, struct abx_error *err);

/* Check its version and get consent; only then import it, and install its providers. */
int package_add(const char *folder, struct invocation *inv, struct abx_error *err);

/* A sentence about the variables that are set and that adding its package again would give it, or NULL. */
char *package_withheld(const struct plugin *plugin);
#define PACKAGE_WITHHELD_FIX "To agree to that, run `abx plugin add` for its package again."

bool package_provides(const struct plugin *plugin);

/* The note of an installed provider, or NULL if that does not come from a package. */
json_object *package_note(const struct plugin *plugin);

/* Fail if abx has yet to keep the deadline of a sandbox of this provider, which takes its package and its data. */
int package_check_idle(const char *id, struct abx_error *err);

/* One call to a host of its own, which has the user's terminal if there is one. */
json_object *package_call(const char *folder, const char *method, json_object *params, const struct settings *settings,
    struct abx_error *err);

/* Around each create: a package logs in before its first, and again after one has failed. */
int package_before_create(const struct connection *connection, struct abx_error *err);
void package_after_create(const struct connection *connection, bool created);

/* Whether the provider's package has a prepare of its own. */
bool package_prepares(const struct connection *connection);
int package_prepare(const struct connection *connection, bool force, struct abx_error *err);
