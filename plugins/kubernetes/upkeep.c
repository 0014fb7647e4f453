#include "plugins/kubernetes/upkeep.h"

#include <stdatomic.h>

#include "plugins/kubernetes/create.h"
#include "plugins/kubernetes/options.h"
#include "plugins/kubernetes/sandbox.h"

#define SWEEP_PERIOD_MS 600000
#define KEPT_MS 3600000
#define ABANDONED_MS 1800000 /* well past START_LIMIT_S, for the cluster's clock may differ */

/* As in rbac.yaml. */
static const struct right {
	const char *group, *resource, *subresource, *verbs;
} rights[] = {
	{ "", "pods", "", "create,get,list,watch,patch,delete" },
	{ "", "pods", "exec", "get,create" },
	{ "", "events", "", "list" },
	{ "networking.k8s.io", "networkpolicies", "", "create,list,patch" },
};

static bool
is_older_than(const char *time, int64_t age_ms)
{
	int64_t then_ms;

	return iso_time_parse(time, &then_ms) && wall_ms() - then_ms > age_ms;
}

/* If it is, why says so. */
static bool
is_litter(json_object *pod, bool keeps_recent, struct abx_error *why)
{
	if (!pod_is_sandbox(pod) || is_set(cloud_text(pod, "metadata.deletionTimestamp")))
		return false;
	if (is_set(pod_note(pod, NOTE_STATUS)))
		return pod_has_ended(pod, why) &&
		    (!keeps_recent || is_older_than(pod_note(pod, NOTE_EXPIRES), KEPT_MS));
	error_set(why, ABX_CREATION, "its create was cut short");
	return pod_has_ended(pod, why) || is_older_than(cloud_text(pod, "metadata.creationTimestamp"), ABANDONED_MS);
}

static json_object *
prune(struct cluster *cluster, bool keeps_recent, bool dry_run, struct abx_error *err)
{
	auto_free char *selector = pod_selector(cluster, err);
	auto_json json_object *pods =
	    selector == NULL ? NULL : cluster_list(cluster, PODS, selector, "status.phase!=Running", err);
	auto_json json_object *items = js_array();
	struct abx_error why;

	js_foreach (pod, pods) {
		if (!is_litter(pod, keeps_recent, &why))
			continue;
		if (!dry_run && sandbox_delete(cluster, pod_name(pod), err) < 0)
			return NULL;
		js_append(
		    items, js_object(JS_STR("kind", "pod"), JS_STR("id", pod_name(pod)), JS_STR("reason", why.msg)));
	}
	return pods != NULL ? js_object(JS_REF("items", items)) : NULL;
}

int
upkeep_prune(struct epp_call *call, struct abx_error *err)
{
	auto_cluster struct cluster cluster = { 0 };
	bool dry_run = false;

	if (js_read(call->params, err, JS_FIELD("dry_run", &dry_run)) < 0 || cluster_open(&cluster, call, err) < 0)
		return -1;
	return (call->result = prune(&cluster, false, dry_run, err)) != NULL ? 0 : -1;
}

void
upkeep_sweep(struct cluster *cluster)
{
	static _Atomic int64_t swept_period = -1;
	int64_t period = monotonic_ms() / SWEEP_PERIOD_MS;
	struct abx_error next_time;

	if (atomic_exchange(&swept_period, period) == period)
		return;

	json_object *swept = prune(cluster, true, false, &next_time);
	js_release(&swept);
}

/* Add to lacking if the cluster would deny it. */
static int
ask_for_right(
    struct cluster *cluster, const struct right *right, const char *verb, struct buf *lacking, struct abx_error *err)
{
	json_object *action = js_object(JS_STR("namespace", cluster->config.namespace), JS_STR("group", right->group),
	    JS_STR("resource", right->resource), JS_STR("subresource", right->subresource), JS_STR("verb", verb));
	auto_json json_object *question = js_object(JS_STR("apiVersion", "authorization.k8s.io/v1"),
	    JS_STR("kind", "SelfSubjectAccessReview"), JS_OWN("spec", js_object(JS_OWN("resourceAttributes", action))));
	auto_json json_object *review = cluster_json(cluster,
	    (struct cloud_request){ "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", .json = question,
		.repeat = CLOUD_SAFE },
	    err);

	if (!js_is_bool(cloud_member(review, "status.allowed"), true))
		buf_printf(lacking, "%s%s %s%s%s", lacking->len > 0 ? ", " : "", verb, right->resource,
		    is_set(right->subresource) ? "/" : "", right->subresource);
	return review != NULL ? 0 : -1;
}

static int
check_rights(struct cluster *cluster, struct abx_error *err)
{
	auto_free char *folder = program_folder();
	auto_buf struct buf lacking = { 0 };

	for (const struct right *right = rights; right < rights + countof(rights); right++) {
		auto_json json_object *verbs = options_list(right->verbs);

		if (is_set(right->group) && streq(options.network, "unrestricted"))
			continue;
		js_foreach (verb, verbs)
			if (ask_for_right(cluster, right, js_as_string(verb), &lacking, err) < 0)
				return -1;
	}
	if (lacking.len == 0)
		return 0;
	error_set(err, ABX_AUTHENTICATION, "in the namespace %s you may not: %s", cluster->config.namespace,
	    buf_text(&lacking));
	return error_suggest(err, "Have its owner grant you the role in %s/rbac.yaml.", folder);
}

static bool
report(json_object *checks, const char *name, int status, const char *success, const struct abx_error *err)
{
	js_append(checks, epp_check(name, success, "fail", status == 0 ? NULL : err));
	return status == 0;
}

int
upkeep_doctor(struct epp_call *call, struct abx_error *err)
{
	auto_cluster struct cluster cluster = { 0 };
	auto_json json_object *version = cluster_open(&cluster, call, err) < 0
	    ? NULL
	    : cluster_json(&cluster, (struct cloud_request){ "GET", .path = "/version" }, err);
	auto_free char *greeting = xformat(
	    "Kubernetes %s at %s", cloud_text(version, "gitVersion"), cloud_text(cluster.config.cluster, "server"));
	json_object *checks = js_array();

	call->result = js_object(JS_OWN("checks", checks));
	if (report(checks, "cluster", version != NULL ? 0 : -1, greeting, err) &&
	    report(checks, "rights", check_rights(&cluster, err), "all that is needed is granted", err))
		report(
		    checks, "admission", create_rehearse(&cluster, err), "the namespace accepts a sandbox's Pod", err);
	return 0;
}
