/* A sandbox's server, firewall and key at Hetzner, from their making on. */
#pragma once

#include "plugins/hetzner/api.h"

/* From the name of any of the three; "" if it is not of that form. */
const char *server_sandbox_id(json_object *item);

/* *ret_server stays NULL if the project has none. */
int server_find(const char *id, struct epp_call *call, json_object **ret_server, struct abx_error *err);

/* Labels for what may be deleted at that time. */
json_object *server_labels(int64_t expires_ms);
int server_set_expiry(json_object *server, int64_t expires_ms, struct epp_call *call, struct abx_error *err);

/* Delete whichever of the three exist, and return how many did.  They are found by name, since an answer may be lost.
 */
int server_destroy(const char *id, struct abx_error *err);

/* From now on, delete in the background whatever has expired or was left behind. */
int server_start_sweeping(struct abx_error *err);

/* "provider.prune": the same, at once. */
epp_method_fn server_prune;
