/*
 * Creating, finding, listing and killing sandboxes, for a cloud that lets its client name a new one.  The provider
 * defines the variable lifecycle, and has LIFECYCLE_METHODS in its table.  A record is EPP's record of a sandbox.
 */
#pragma once

#include "plugins/cloud/cloud.h"
#include "plugins/cloud/wish.h"

extern const struct lifecycle {
	const struct cloud *api;

	/* The body of a create.  It sends nothing, and refuses what the cloud cannot honour. */
	json_object *(*describe)(const struct wish *wish, struct abx_error *err);
	/* Send that body, and give the record once the sandbox runs.  After a failure, wish->name is discarded. */
	json_object *(*order)(const struct wish *wish, json_object *body, struct epp_call *call, struct abx_error *err);
	json_object *(*fetch)(const char *id, struct epp_call *call, struct abx_error *err);
	/* It takes an id or a name, and cannot be cancelled.  A sandbox that is gone already is no error. */
	int (*discard)(const char *id, struct abx_error *err);

	/* The cloud's own items, as cloud_page gives them.  Those that have not ended are turned into records. */
	json_object *(*page)(char **cursor, struct epp_call *call, struct abx_error *err);
	bool (*has_ended)(json_object *item);
	json_object *(*convert)(json_object *item);
} lifecycle;

epp_method_fn lifecycle_create, lifecycle_get, lifecycle_list, lifecycle_kill, lifecycle_doctor;

/* clang-format off */
#define LIFECYCLE_METHODS \
	{ "sandbox.create", .run = lifecycle_create }, { "sandbox.get", .run = lifecycle_get }, \
	{ "sandbox.list", .run = lifecycle_list }, { "sandbox.kill", .run = lifecycle_kill }, \
	{ "provider.doctor", .run = lifecycle_doctor }
/* clang-format on */
