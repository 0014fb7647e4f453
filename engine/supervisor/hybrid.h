/*
 * A hybrid plugin names an envd in a sandbox's record.  That sandbox's commands, files and terminals then go to a
 * second child, abx's own envd client, which is told the address with each call and gets none of the plugin's settings.
 */
#pragma once

#include "engine/supervisor/child.h"

/* A route that needs any of these goes to that child. */
#define HYBRID_SERVES \
	(EPP_EXEC_RUN | EPP_EXEC_STREAM | EPP_PROCESSES | EPP_PROCESS_FEED | EPP_PROCESS_ATTACH | EPP_PTY | \
	    EPP_FILES | EPP_FILES_ARCHIVE | EPP_WATCH)

/* One account's envd client.  It starts as { 0 }, and costs nothing until it is needed. */
struct hybrid {
	json_object *environment; /* the caller's, or NULL */
	struct launch launch;
	struct child *child;
};

/* Lends the child, which masks the same secrets as the plugin's. */
struct child *hybrid_child(struct hybrid *hybrid, json_object *secrets, struct abx_error *err);
void hybrid_release(struct hybrid *hybrid);

/* Keep in *envd the {url, token} that a record names, if it names one.  The token is among secrets until then. */
void hybrid_note(json_object **envd, json_object *record, json_object *secrets);
void hybrid_forget(json_object **envd, json_object *secrets);

/* Whether such an error may mean that the sandbox has ended or moved; and whether envd then surely did nothing. */
bool hybrid_unreached(const struct abx_error *err);
bool hybrid_untouched(const struct abx_error *err);
