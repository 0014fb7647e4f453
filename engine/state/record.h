/* From a provider's records to the API's.  An error is ABX_BAD_VALUE and names the provider's bad field. */
#pragma once

#include "epp/js.h"

#define SANDBOX_STATUSES JS_CHOICES("creating", "running", "paused", "stopping", "stopped", "error")

/* The metadata key by which a create with an Idempotency-Key can find its sandbox again.  Clients never see it. */
#define RECORD_TAG "abx_request"

json_object *record_sandbox_info(json_object *record, struct abx_error *err);
json_object *record_file_info(json_object *entry, struct abx_error *err);
json_object *record_process_info(json_object *process, struct abx_error *err);
json_object *record_endpoint(json_object *result, struct abx_error *err);

/*
 * The infos on a page of sandbox.list that are new to seen, an object that gains their ids.  A page that only repeats
 * and still has a next is an error: its provider ignores the cursor.
 */
json_object *record_sandbox_page(json_object *result, json_object *seen, struct abx_error *err);

/* What create and connect answer: the info, wrapped. */
json_object *record_sandbox(json_object *record, const char *provider, struct abx_error *err);

/* The array under key, with each item converted. */
json_object *record_list(json_object *result, const char *key,
    json_object *(*convert)(json_object *, struct abx_error *), struct abx_error *err);
