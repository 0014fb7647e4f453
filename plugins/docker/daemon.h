/* The Docker or Podman daemon that the options name. */
#pragma once

#include "plugins/cloud/cloud.h"

int daemon_configure(json_object *config, struct abx_error *err);

/* The daemon, at a version of the API that both sides know; the first call asks it.  NULL if it cannot be reached. */
const struct cloud *daemon_reach(struct epp_call *call, struct abx_error *err);

/* As cloud_json and cloud_send, with the patience that a busy daemon needs. */
json_object *daemon_json(struct cloud_request request, struct abx_error *err);
int daemon_send(struct cloud_request request, struct abx_error *err);

/* A list of containers or images, or the volumes' answer, of those that have the label KEY=VALUE. */
json_object *daemon_list(const char *path, const char *label, struct epp_call *call, struct abx_error *err);
