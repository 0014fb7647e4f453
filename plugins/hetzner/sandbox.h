/*
 * The methods on a sandbox that exists.  On its server it is a sandbox of local, with an id of local's choosing, which
 * no caller sees.
 */
#pragma once

#include "epp/plugin.h"

epp_method_fn sandbox_connect, sandbox_manage, sandbox_set_timeout, sandbox_kill, sandbox_list, sandbox_relay,
    sandbox_port_url;

const char *sandbox_id_of(struct epp_call *call);

/* Call local about the call's sandbox, with its params. */
json_object *sandbox_ask(struct epp_call *call, struct abx_error *err);

/* The server of the call's sandbox, or ABX_NO_SANDBOX. */
json_object *sandbox_server(struct epp_call *call, struct abx_error *err);
