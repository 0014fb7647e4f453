/*
 * The API key that stands in for an AccessKey, which sandboxes do not take.  There is one for each AccessKey, region
 * and team, in a private file that the other abx tools and the SDKs read too.
 */
#pragma once

#include "plugins/cloud/cloud.h"

/* team, which may be NULL, is for the calls that name none. */
void managed_key_configure(const char *data_dir, const char *team);

/* These give the key's record, with its secret_file.  Only the first creates or renews. */
json_object *managed_key_prepare(const char *team, struct epp_call *call, struct abx_error *err);
json_object *managed_key_resolve(const char *team, struct epp_call *call, struct abx_error *err);

/* A signing hook that adds the key. */
int managed_key_authorize(const struct cloud *cloud, struct cloud_message *message, struct abx_error *err);
