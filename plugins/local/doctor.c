#include "plugins/local/doctor.h"

#include "plugins/local/creator.h"
#include "plugins/local/ids.h"
#include "plugins/local/sibling.h"

#define TRIAL_LIFETIME_S 10 /* should the provider die before it kills the sandbox */
#define TRIAL_MEMORY_MB 64

static const struct trial {
	const char *name, *success;
	bool limited, networked;
} trials[] = {
	{ "user namespaces", "an isolated sandbox starts", .limited = false },
	{ "cgroups", "\"cpu\" and \"memory\" can be enforced", .limited = true },
	{ "network", "pasta and nft can give a sandbox a network", .networked = true },
};

static int
attempt(const struct trial *trial, int cancel_fd, epp_method_fn *kill, struct abx_error *err)
{
	auto_json json_object *params = js_object(JS_INT("timeout", TRIAL_LIFETIME_S));
	struct epp_call create = { "sandbox.create", params, .cancel_fd = cancel_fd };
	/* With "none" the helpers start all the same, behind a firewall that lets nothing out. */
	const char *reach = creator_reach() != NULL ? creator_reach() : "none";

	if (trial->limited)
		js_set(params, JS_INT("cpu", 1), JS_INT("memory", TRIAL_MEMORY_MB));
	if (creator_try(&create, trial->networked ? reach : NULL, err) < 0)
		return -1;

	auto_json json_object *record = create.result;
	struct epp_call end = { "sandbox.kill", record, .cancel_fd = -1 };
	int status = kill(&end, err);
	js_release(&end.result);
	return status;
}

static json_object *
check_id_range(int cancel_fd)
{
	auto_json json_object *ids = creator_ids();
	struct abx_error err;
	auto_json json_object *mapped = js_as_number(js_get(ids, "own")) == IDS_NONE
	    ? js_object()
	    : sibling_call_layer("probe", js_object(), cancel_fd, &err);

	if (mapped == NULL)
		error_wrap(&err, "an imported template has only one user, so its package manager may fail");
	return epp_check(
	    "id range", "templates that are imported now have all their users", "warn", mapped != NULL ? NULL : &err);
}

int
doctor_run(struct epp_call *call, epp_method_fn *kill, struct abx_error *err)
{
	json_object *checks = js_array();

	call->result = js_object(JS_OWN("checks", checks));
	for (const struct trial *trial = trials; trial < trials + countof(trials); trial++) {
		bool passed = attempt(trial, call->cancel_fd, kill, err) == 0;
		bool essential = trial == trials || (trial->networked && creator_reach() != NULL);

		js_append(
		    checks, epp_check(trial->name, trial->success, essential ? "fail" : "warn", passed ? NULL : err));
		/* The others would only fail for the same reason. */
		if (!passed && trial == trials)
			return 0;
	}
	js_append(checks, check_id_range(call->cancel_fd));
	return 0;
}
