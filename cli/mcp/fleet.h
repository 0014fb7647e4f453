/* The sandboxes that this server has made.  Each is kept alive until the server ends.  Any thread may call these. */
#pragma once

#include "cli/connection.h"

#define FLEET_MAX 32

/* Both arguments must outlive the fleet.  New sandboxes follow the CREATE_FLAGS and --lease of inv. */
int fleet_open(const struct connection *provider, const struct invocation *inv, struct abx_error *err);

/* Delete the sandboxes that were not retained.  No other call may be under way. */
void fleet_close(void);

/* Make a sandbox, and select it in connection.  template may be NULL. */
int fleet_add(struct connection *connection, const char *template, struct abx_error *err);

/* Select the newest sandbox, which is made if there is none. */
int fleet_select_newest(struct connection *connection, bool may_add, struct abx_error *err);

/* Stop keeping the selected sandbox alive, and have it end that long from now; if retained, even after fleet_close. */
int fleet_set_deadline(const struct connection *connection, int64_t seconds, bool retained, struct abx_error *err);

bool fleet_keeps_alive(const char *id);

/* For a sandbox that is gone.  False if it was not the fleet's. */
bool fleet_forget(const char *id);

/* Their ids, oldest first. */
json_object *fleet_ids(void);
