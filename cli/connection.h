/* Which provider a command talks to, with which settings, and about which sandbox. */
#pragma once

#include "cli/command.h"
#include "engine/store/catalog.h"

struct settings;

struct connection {
	struct plugin *plugin;
	const char *provider;
	char *header;    /* the whole X-Abx-Connection line */
	char *reference; /* provider:id, or NULL while there is no sandbox */
	const char *sandbox_id;
	bool borrowed; /* it owns only the reference */
};

#define auto_connection __attribute__((cleanup(connection_release)))

/* The provider that is used when the command line names none, newly allocated. */
char *connection_default_provider(struct abx_error *err);

/* sandbox is an id, a provider:id, or NULL.  The connection starts zeroed, and is released even on failure. */
int connection_open(
    struct connection *connection, const struct invocation *inv, const char *sandbox, struct abx_error *err);

/* The same for a given provider; options are as from --opt. */
int connection_open_provider(
    struct connection *connection, const char *provider, json_object *options, struct abx_error *err);

/* The same provider without a sandbox, for another thread.  The lender must outlive it. */
struct connection connection_borrow(const struct connection *lender);

void connection_select(struct connection *connection, const char *sandbox_id);
void connection_release(struct connection *connection);

/* What the engine will give the provider, or why it will refuse.  settings starts zeroed, and is released by the
 * caller. */
int connection_settings(const struct connection *connection, struct settings *settings, struct abx_error *err);

/* What the provider's manifest declares and its host adds.  A host that cannot start is left to fail the next call. */
uint64_t connection_capabilities(const struct connection *connection);
bool connection_has(const struct connection *connection, enum epp_capability capability);

/* False for a built-in that the user has never chosen, set up or made a sandbox with: nothing is to call it unasked. */
bool connection_is_in_use(const char *id);

typedef int connection_fn(const struct connection *connection, void *arg, struct abx_error *err);

/* Visit the chosen provider or, with --all-providers, each that is in use.  Returns the exit status, or -1. */
int connection_each(struct invocation *inv, connection_fn *visit, void *arg, struct abx_error *err);
