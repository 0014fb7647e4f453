/* The provider's options, as abx-provider.toml describes them.  They are constant once read. */
#pragma once

#include "epp/js.h"
#include "plugins/guest/range.h"

#define START_LIMIT_S 840 /* of a whole create: less than the manifest's call_timeout_ms */

struct options {
	const char *kubeconfig, *context, *namespace, *owner;
	const char *base_image, *helper_image, *image_pull_secrets, *runtime_class;
	const char *requests, *limits, *node_selector, *tolerations;
	const char *network, *allow, *guest;
	struct ranges allowed;
	int64_t run_as_user; /* 0 for the image's own */
	int64_t pending_timeout;
};

extern struct options options;

int options_read(json_object *config, const char *data_dir, struct abx_error *err);

/* An option of the type csv, as an array of its entries, or as an object (NULL unless all are KEY=VALUE). */
json_object *options_list(const char *csv);
json_object *options_map(const char *csv);
