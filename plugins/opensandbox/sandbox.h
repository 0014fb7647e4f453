/* The life of a sandbox, once it has been made. */
#pragma once

#include "plugins/opensandbox/server.h"

/*
 * The server tells no limits, and a snapshot keeps neither them nor the entrypoint.  So they are noted under this key
 * of a sandbox's metadata, and in its snapshots' names: MILLICORES_MIB, and "_code" if it runs Jupyter.
 */
#define SANDBOX_SHAPE_KEY "abx.shape"

struct sandbox_shape {
	int64_t millicores, memory_mib;
	bool runs_jupyter;
};

char *sandbox_shape_text(struct sandbox_shape shape);
bool sandbox_shape_parse(const char *text, struct sandbox_shape *ret_shape);

/* The EPP record of the server's description. */
json_object *sandbox_record(json_object *sandbox);

int sandbox_expire_in(const char *id, int64_t seconds, struct epp_call *call, struct abx_error *err);

/* It cannot be cancelled, and one that is gone is no error. */
int sandbox_discard(const char *id, struct abx_error *err);

epp_method_fn sandbox_get, sandbox_list, sandbox_kill, sandbox_set_timeout, sandbox_pause, sandbox_resume,
    sandbox_port_url, sandbox_doctor;
