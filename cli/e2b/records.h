/* The engine's records of a sandbox, as E2B's control plane gives them. */
#pragma once

#include "epp/js.h"

/* "running" or "paused"; NULL for a sandbox that E2B would no longer know. */
const char *records_state(json_object *info);

/* What a create or a connect answers: how to reach the sandbox. */
json_object *records_handle(json_object *info);

/* An entry of a listing, and with the token a sandbox's detail. */
json_object *records_listed(json_object *info);
json_object *records_detail(json_object *info);

json_object *records_snapshot(json_object *checkpoint);
