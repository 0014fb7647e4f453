/*
 * The Hetzner Cloud API, as far as it concerns what this abx home owns.  A kind is a collection's name, such as
 * "servers".  A sandbox's server, firewall and key are all named API_NAME_PREFIX and its id.
 */
#pragma once

#include "plugins/cloud/wait.h"

#define API_NAME_PREFIX "abx-"
#define LABEL_EXPIRES "abx-expires" /* in Unix time: from then on, it may be deleted */

extern struct cloud api;

int api_configure(json_object *config, const char *data_dir, struct abx_error *err);

/* The owner's label and one more. */
json_object *api_labels(const char *key, const char *value);

/* All that the owner has of a kind, or only those with this name or that fit this selector.  Either may be NULL. */
json_object *api_list(
    const char *kind, const char *name, const char *selector, struct epp_call *call, struct abx_error *err);

/* Make a change, asking again while its resource is busy, and wait for the actions in the answer. */
json_object *api_change(const struct cloud_request *request, int64_t limit_ms, struct abx_error *err);

/* It is no error if the item has gone already.  This cannot be cancelled. */
int api_delete(const char *kind, json_object *item, struct abx_error *err);
