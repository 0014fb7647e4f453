/* One provider with one connection.  Two accounts never share a process or a session. */
#pragma once

#include "engine/supervisor/hybrid.h"
#include "engine/supervisor/rbtree.h"

struct account {
	const char *provider; /* its id */
	const struct manifest *manifest;
	struct launch launch;
	struct child *child; /* for calls that have no session; for all of them if the provider is concurrent */
	struct hybrid hybrid;

	RB_ENTRY(account) entry;
	char *fingerprint;
	unsigned references;
	int64_t used_ms;
};

/* A reference to the account of this connection.  named is as for connection_provider. */
struct account *account_get(json_object *connection, const char *named, struct abx_error *err);

/*
 * Requests come in runs with one X-Abx-Connection header, so the account of the last one is remembered.  Recalling
 * gives a reference, or NULL for another header or a provider that has changed on disk.  That is checked once
 * for each batch of requests, since all of a batch were sent before any is handled.
 */
void account_remember(struct account *account, const char *header);
struct account *account_recall(const char *header, uint64_t batch);

struct account *account_ref(struct account *account);
void account_release(struct account **slot);

/* A reference to the child for a new session. */
struct child *account_session_child(struct account *account);

/* Close the accounts that nothing has referred to for idle_ms. */
void account_sweep(int64_t idle_ms);
