/*
 * E2B's control plane and its imitations, as EPP methods.  A provider of this family fills in the dialect in its
 * configure(), and lists the methods that its server has.
 */
#pragma once

#include "plugins/envd/creation.h"
#include "plugins/envd/envd.h"
#include "plugins/envd/route.h"

struct control_dialect {
	struct cloud api;

	/* Where a sandbox's port is.  {port}, {id} and {domain} are filled in; without {id}, headers do the routing. */
	const char *port_url;
	const char *domain;     /* unless the server names another */
	const char *connect_to; /* for the sandboxes' ports; as in struct cloud */
	const char *user;       /* by default the template's, or "user" if its envd is too old to know that */

	bool tags_templates;   /* "team/name:tag" can name a template */
	bool takes_sizes;      /* a create may have cpuCount, memoryMB and diskSizeMB; the outcome is checked */
	bool drops_envs;       /* so a file in the sandbox keeps them, and each command is given them */
	bool snapshots_memory; /* a checkpoint keeps processes too */
	bool lists_by_v1;      /* GET /sandboxes, which has no pages */
	int64_t page_size;     /* by default 100 */
	bool resumes_by_v1;    /* POST /resume instead of /connect */

	/* Optional.  Adds to the body of a create.  If it sets "gpu" there, a GPU is no longer refused. */
	int (*shape_create)(json_object *params, json_object *body, struct abx_error *err);
};

extern struct control_dialect control;

/* Sets control.api to a copy of url, with the key, if there is one, in that header; "Authorization" makes it Bearer. */
int control_set_api(const char *name, const char *url, const char *header, const char *key, struct abx_error *err);

/* ABX_CONFIG, naming the setting, unless text is a host with an optional port. */
int control_check_host(const char *setting, const char *text, struct abx_error *err);

epp_method_fn control_get, control_list, control_kill, control_set_timeout, control_pause, control_resume,
    control_doctor;

/* clang-format off */
#define CONTROL_METHODS \
	{ "sandbox.create", .run = creation_run }, { "sandbox.get", .run = control_get }, \
	{ "sandbox.connect", .run = control_get }, { "sandbox.list", .run = control_list }, \
	{ "sandbox.kill", .run = control_kill }, { "sandbox.set_timeout", .run = control_set_timeout }, \
	{ "ports.url", .run = route_port_url }, { "provider.doctor", .run = control_doctor }, \
	ENVD_METHODS(route_serve)
#define CONTROL_PAUSE_METHODS { "sandbox.pause", .run = control_pause }, { "sandbox.resume", .run = control_resume }
/* clang-format on */

/* For methods that a provider adds. */

#define CONTROL_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
#define CONTROL_SLOW_MS 150000 /* the silence to allow while a machine starts or stops */
#define CONTROL_PAGING ((const struct cloud_paging){ "nextToken", .next_header = "X-Next-Token" })

/* A request whose path has one {}, for the sandbox.  Its 404 is ABX_NO_SANDBOX, unless the sandbox does exist. */
json_object *control_ask(const char *id, struct cloud_request request, struct abx_error *err);

/* After a 404: an error if the API is not at its address at all, which must not pass for "gone". */
int control_check_address(struct abx_error *err);

/* The EPP record of the server's description of a sandbox. */
json_object *control_record(json_object *sandbox);

/* Each size of a sandbox: its name in EPP, and on the wire. */
extern const struct control_size {
	const char *ours, *theirs;
} control_sizes[3];

/* Kill a sandbox, cancelled or not.  One that is gone already is no error. */
int control_discard(const char *id, struct abx_error *err);
