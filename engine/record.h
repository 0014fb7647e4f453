/* From a provider's records to the API's.  An error is ABX_BAD_VALUE and names the provider's bad field. */
#pragma once

#include "epp/js.h"

#define SANDBOX_STATUSES JS_CHOICES("creating", "running", "paused", "stopping", "stopped", "error")

json_object *record_sandbox_info(json_object *record, struct abx_error *err);
json_object *record_file_info(json_object *entry, struct abx_error *err);
json_object *record_process_info(json_object *process, struct abx_error *err);

/* What create and connect answer: the info, wrapped. */
json_object *record_sandbox(json_object *record, const char *provider, struct abx_error *err);

/* The array under key, with each item converted. */
json_object *record_list(json_object *result, const char *key,
    json_object *(*convert)(json_object *, struct abx_error *), struct abx_error *err);
