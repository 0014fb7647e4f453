#include "plugins/ssh/remote.h"

#include <stdio.h>

#include "plugins/guest/outpost.h"
#include "plugins/local/state.h"

#define GUEST_SOCKET_OF(id) "sandboxes/" id "/" STATE_GUEST_SOCKET

json_object *
remote_call(
    const char *place, const char *method, const char *id, json_object *params, int cancel_fd, struct abx_error *err)
{
	auto_json json_object *all = js_copy(params);

	js_set(all, JS_OPTIONAL(JS_STR("sandbox_id", id)));
	return tether_call((struct tether_target){ place, OUTPOST_SOCKET }, method, all, cancel_fd, err);
}

int
remote_relay(const char *place, struct epp_call *call, struct abx_error *err)
{
	if (epp_has_input(call))
		js_set(call->params, JS_BOOL(OUTPOST_HAS_INPUT, true));
	return tether_relay((struct tether_target){ place, OUTPOST_SOCKET }, call, err);
}

int
remote_port_url(
    const char *place, const char *id, const char *provider_id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *record = remote_call(place, "sandbox.get", id, NULL, call->cancel_fd, err);
	auto_free char *socket = xformat(GUEST_SOCKET_OF("%s"), id);

	return record == NULL ? -1 : tether_port_url((struct tether_target){ place, socket }, provider_id, call, err);
}

void
remote_close_ports(const char *place, const char *id)
{
	auto_free char *socket = xformat(GUEST_SOCKET_OF("%s"), id);

	tether_close_ports((struct tether_target){ place, socket });
}

void
remote_review_ports(const char *place, const char *socket)
{
	struct abx_error err;
	char id[64];

	if (sscanf(socket, GUEST_SOCKET_OF("%63[^/]"), id) != 1)
		return;

	auto_json json_object *record = remote_call(place, "sandbox.get", id, NULL, -1, &err);
	if (record == NULL && err.code == ABX_NO_SANDBOX)
		remote_close_ports(place, id);
}
