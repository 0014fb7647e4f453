/* What a new sandbox needs, checked before anything is made that costs money. */
#pragma once

#include "epp/plugin.h"

/* Constant once configured. */
extern struct plan_options {
	char *server_type, *location, *image;
	struct strv ssh_sources;
	int64_t boot_timeout_s;
	bool has_network;
} plan_options;

int plan_configure(json_object *config, struct abx_error *err);

/* The image to boot for the params of a "sandbox.create". */
json_object *plan_image(struct epp_call *call, struct abx_error *err);

epp_method_fn plan_doctor;
