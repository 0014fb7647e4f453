/* One installation, from fetching its files to seeing it start. */
#pragma once

#include "cli/command.h"
#include "cli/install/store.h"
#include "engine/manifest/manifest.h"

struct plan {
	struct stage stage;
	struct manifest *manifest;
	json_object *receipt;
	json_object *changes; /* what it asks for otherwise than the installed one; NULL if there is none */
};

#define auto_plan __attribute__((cleanup(plan_release)))
#define PLAN_NONE ((struct plan){ .stage = STAGE_NONE })

/* The flags that these read. */
#define PLAN_FLAGS \
	FLAG("ref", 0, FLAG_TEXT, "REF", "A git branch, tag or commit; a full commit id pins it"), \
	    FLAG("sha256", 0, FLAG_TEXT, "HEX", "Pin it: the digest of its tree, or of its archive"), \
	    FLAG("allow-unpinned", .help = "Accept what a branch, tag or URL holds now"), \
	    FLAG("allow-insecure-transport", .help = "Accept http://, git:// and file://"), \
	    FLAG("no-verify", .help = "Do not start it to see that it works")

/* Fetch and check a copy of the provider.  Nothing is installed, and none of its code runs. */
int plan_prepare(struct plan *plan, json_object *source, const struct invocation *inv, struct abx_error *err);

/* Get consent, install it and start it once. */
int plan_carry_out(struct plan *plan, bool replace, struct invocation *inv, struct abx_error *err);

/* The same for a plan that has consent already. */
int plan_install(struct plan *plan, bool replace, const struct invocation *inv, struct abx_error *err);

void plan_release(struct plan *plan);
