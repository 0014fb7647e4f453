/* The methods on sandboxes that exist.  The guest keeps the deadline; the Pod's notes let any engine list it. */
#pragma once

#include "plugins/guest/stream.h"
#include "plugins/kubernetes/pod.h"

/* Its Pod, in any state.  A Pod that abx did not make is ABX_NO_SANDBOX. */
json_object *sandbox_fetch(struct cluster *cluster, const char *id, struct abx_error *err);

/* Have its Pod deleted.  One that is gone already is no error. */
int sandbox_delete(struct cluster *cluster, const char *id, struct abx_error *err);

/* One of container.h's methods, with its outcome added to notes and those to the Pod, which is returned. */
json_object *sandbox_tell_guest(struct cluster *cluster, const char *id, const char *method, json_object *params,
    json_object *notes, struct abx_error *err);

/* For the tether. */
int sandbox_open_stream(const char *id, struct stream *stream, struct abx_error *err);

/* sandbox_change is "sandbox.set_timeout", "sandbox.pause" and "sandbox.resume". */
epp_method_fn sandbox_get, sandbox_list, sandbox_kill, sandbox_change, sandbox_port_url;
