/* A sandbox is a container that has this abx home's label, and the name that goes with its id. */
#pragma once

#include "plugins/docker/daemon.h"
#include "plugins/docker/state.h"

#define SANDBOX_NAME_PREFIX "abx-"
#define LABEL_ID "abx.id"
#define LABEL_RECORD "abx.record" /* the members of its record that never change, as JSON */
#define LABEL_USER "abx.user"     /* the image's own, since the container's is root */

/* For an item of the daemon's list: its sandbox's id, or NULL.  Labels alone may be inherited from a checkpoint. */
const char *sandbox_id_of(json_object *container);
bool sandbox_is_alive(json_object *container);

/* The list's item for a sandbox that is alive; otherwise ABX_NO_SANDBOX, with the reason. */
json_object *sandbox_find(const char *id, struct epp_call *call, struct abx_error *err);
json_object *sandbox_find_called(struct epp_call *call, struct abx_error *err); /* by its "sandbox_id" */

/* The record of a sandbox with these labels. */
json_object *sandbox_record(json_object *labels);

/* One of container.h's methods, with its outcome noted. */
int sandbox_tell_guest(const char *id, const char *method, json_object *params, int cancel_fd, struct abx_error *err);

/* Remove a container, by name or id, and wait until it has gone.  It cannot be cancelled. */
int sandbox_remove_container(const char *container, struct abx_error *err);

/* sandbox_change is "sandbox.set_timeout", "sandbox.pause" and "sandbox.resume". */
epp_method_fn sandbox_get, sandbox_list, sandbox_kill, sandbox_change, sandbox_port_url;
