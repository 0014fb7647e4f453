/* Calls to the provider local on another machine.  A place is that machine, as the tether's transport names it. */
#pragma once

#include "plugins/guest/tether.h"

/* As tether_call and tether_relay.  The first takes a sandbox's id, or NULL, beside any other params. */
json_object *remote_call(
    const char *place, const char *method, const char *id, json_object *params, int cancel_fd, struct abx_error *err);
int remote_relay(const char *place, struct epp_call *call, struct abx_error *err);

/* Answer "ports.url" with a port on this machine's loopback. */
int remote_port_url(
    const char *place, const char *id, const char *provider_id, struct epp_call *call, struct abx_error *err);
void remote_close_ports(const char *place, const char *id);

/* For a tether's transport. */
void remote_review_ports(const char *place, const char *socket);
