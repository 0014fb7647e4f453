/* One account's link to one sandbox.  Closing it never kills the sandbox. */
#pragma once

#include "engine/supervisor/account.h"

struct session {
	struct account *account;
	struct child *child;
	char *sandbox_id;
	unsigned connects; /* how many times it has been connected */
	json_object *envd; /* {url, token}, if the plugin is hybrid for this sandbox */

	RB_ENTRY(session) entry;
	unsigned generation; /* of the child that knows the sandbox; 0 for none */
	unsigned references;
	int64_t used_ms;
	bool connecting, asked_by_get;
	struct op connect;
	struct op_queue waiters;
};

/* References.  session_find gives NULL where session_get makes one, not yet connected. */
struct session *session_find(struct account *account, const char *sandbox_id);
struct session *session_get(struct account *account, const char *sandbox_id);
void session_release(struct session **slot);

/* Register the session of a sandbox that child has just created, and described in record. */
void session_adopt(struct account *account, json_object *record, struct child *child);

/*
 * Start the child and connect, as far as needed; simultaneous callers share one connect.  done gets the
 * sandbox's record if there was a connect.  If all is ready, it runs before this returns.
 */
void session_await(struct session *session, struct op *op, op_done_fn *done, void *arg);

/* Whether calls can go to the sandbox's envd now, whatever has become of the plugin's process. */
bool session_knows_envd(const struct session *session);

/* The provider no longer knows the sandbox.  The session connects again, or ends with its last reference. */
void session_forget(struct session *session);

void session_sweep(int64_t idle_ms);
size_t session_count(void);
