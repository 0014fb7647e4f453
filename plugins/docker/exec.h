/* Running the guest's program through the daemon, on a hijacked connection. */
#pragma once

#include "epp/js.h"
#include "plugins/guest/stream.h"

/* The stream to a sandbox: one exec of the bridge. */
int exec_open_stream(const char *id, struct stream *stream, struct abx_error *err);

/* Run an errand (errand.h) to its end, and return its stdout and then its stderr. */
char *exec_errand(const char *image, const char *const *args, json_object *host_config, struct abx_error *err);
