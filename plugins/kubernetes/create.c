#include "plugins/kubernetes/create.h"

#include "plugins/guest/fence.h"
#include "plugins/guest/tether.h"
#include "plugins/kubernetes/design.h"
#include "plugins/kubernetes/exec.h"
#include "plugins/kubernetes/options.h"
#include "plugins/kubernetes/policy.h"
#include "plugins/kubernetes/progress.h"
#include "plugins/kubernetes/sandbox.h"
#include "plugins/kubernetes/upkeep.h"

#define COPY_SCRIPT "head -c \"$1\" >\"$0\" && chmod 555 \"$0\" && sha256sum <\"$0\" && uname -m"

static const char guest_path[] = POD_GUEST;
static struct guest_binary guest;

int
create_configure(struct abx_error *err)
{
	return guest_binary_load(options.guest, &guest, err);
}

/* A cluster may not admit a helper that can fence, as from the Pod Security level "baseline" on. */
static json_object *
submit(struct cluster *cluster, json_object *design, bool dry_run, struct abx_error *err)
{
	const struct cloud_request request = { "POST", PODS, CLOUD_ARGS(cluster->config.namespace),
		CLOUD_PAIRS(STRICT, CLOUD_PAIR("dryRun", dry_run ? "All" : NULL)), .json = design,
		.not_found = ABX_CONFIG };
	json_object *pod = cluster_json(cluster, request, err);

	if (pod != NULL || !design_can_fence(design) || (err->code != ABX_CREATION && err->code != ABX_BAD_VALUE))
		return pod;
	design_without_fence(design);
	return cluster_json(cluster, request, err);
}

int
create_rehearse(struct cluster *cluster, struct abx_error *err)
{
	auto_json json_object *design = design_pod(cluster, NULL, &guest, err);
	auto_json json_object *pod = design != NULL ? submit(cluster, design, true, err) : NULL;

	return pod != NULL ? 0 : -1;
}

static int
copy_guest(struct cluster *cluster, json_object *pod, struct abx_error *err)
{
	auto_free char *size = xformat("%zu", guest.len);
	auto_free char *node = xformat("the node %s", cloud_text(pod, "spec.nodeName"));
	auto_free char *report = exec_run(cluster,
	    &(struct exec){ pod_name(pod), POD_HELPER, CLOUD_ARGS("sh", "-c", COPY_SCRIPT, guest_path, size),
		{ guest.bytes, guest.len } },
	    err);

	if (report == NULL)
		return error_wrap(err, "cannot copy the guest into the Pod");
	if (!has_prefix(report, guest.digest) || strchr(report, '\n') == NULL)
		return error_set(err, ABX_CREATION, "the guest was damaged on its way into the Pod");
	return guest_binary_check(&guest, strchr(report, '\n') + 1, node, err);
}

/* A network plugin may know a Pod only by its status, so that must have caught up before a policy is tested. */
static int
impose_policy(struct cluster *cluster, json_object **pod, int64_t deadline_ms, struct abx_error *err)
{
	if (progress_await(cluster, pod, POD_HELPER, NULL, deadline_ms, err) < 0)
		return -1;
	return policy_impose(cluster, *pod, err);
}

/* The Pod's own rules hold on any network plugin.  Where it cannot have them, the cluster must do the work. */
static int
limit_network(struct cluster *cluster, json_object **pod, int64_t deadline_ms, struct abx_error *err)
{
	if (streq(options.network, "unrestricted"))
		return 0;
	if (!design_can_fence(*pod))
		return impose_policy(cluster, pod, deadline_ms, err);

	auto_free char *node = pod_node_addresses(*pod);
	auto_free char *said = exec_run(cluster,
	    &(struct exec){ pod_name(*pod), POD_HELPER,
		.argv = CLOUD_ARGS(guest_path, "fence", options.network, options.allow, node) },
	    err);
	if (said != NULL && has_prefix(said, FENCE_DONE))
		return 0;
	return said != NULL || err->code == ABX_CREATION ? impose_policy(cluster, pod, deadline_ms, err) : -1;
}

/* The end of the helper may take this program with it, so its status says nothing. */
static int
dismiss_helper(struct cluster *cluster, json_object *pod, struct abx_error *err)
{
	auto_free char *nothing = exec_run(
	    cluster, &(struct exec){ pod_name(pod), POD_HELPER, .argv = CLOUD_ARGS("sh", "-c", "kill -USR1 1") }, err);

	return nothing != NULL || err->code == ABX_CREATION ? 0 : -1;
}

static int
configure_guest(struct epp_call *call, json_object *pod, struct abx_error *err)
{
	json_object *envs = js_copy(js_get(call->params, "envs"));
	bool has_own_home = options.run_as_user != 0;
	auto_json json_object *setup = js_object(JS_OWN("envs", envs), JS_STR("workdir", has_own_home ? POD_HOME : "."),
	    JS_BOOL("limits_memory",
		is_set(cloud_text(js_at(cloud_member(pod, "spec.containers"), 0), "resources.limits.memory"))));

	if (has_own_home && !js_has(envs, "HOME"))
		js_set(envs, JS_STR("HOME", POD_HOME));

	auto_json json_object *configured =
	    tether_call((struct tether_target){ pod_name(pod), TETHER_MAIN }, "configure", setup, call->cancel_fd, err);
	return configured != NULL ? 0 : -1;
}

static json_object *
start(struct cluster *cluster, json_object **pod, struct abx_error *err)
{
	int64_t deadline_ms = monotonic_ms() + (int64_t)START_LIMIT_S * 1000;

	if (progress_await(cluster, pod, POD_HELPER, CLOUD_ARGS("sh", "-c", ":"), deadline_ms, err) < 0 ||
	    copy_guest(cluster, *pod, err) < 0 || limit_network(cluster, pod, deadline_ms, err) < 0 ||
	    dismiss_helper(cluster, *pod, err) < 0 ||
	    progress_await(cluster, pod, POD_MAIN, CLOUD_ARGS(guest_path, "addresses"), deadline_ms, err) < 0 ||
	    configure_guest(cluster->call, *pod, err) < 0)
		return NULL;

	auto_json json_object *lifetime = js_object(JS_REF("timeout", js_get(cluster->call->params, "timeout")));
	auto_json json_object *notes = js_object(JS_STR(NOTE_STARTED, iso_time_format(wall_ms()).text));
	return sandbox_tell_guest(cluster, pod_name(*pod), "sandbox.set_timeout", lifetime, notes, err);
}

int
create_sandbox(struct epp_call *call, struct abx_error *err)
{
	auto_cluster struct cluster cluster = { 0 };
	auto_json json_object *design =
	    cluster_open(&cluster, call, err) < 0 ? NULL : design_pod(&cluster, call->params, &guest, err);
	struct abx_error left_for_prune;

	if (design == NULL)
		return -1;

	/* Neither this nor the clean-up can be cancelled, or the Pod could come to be after it. */
	cluster.call = NULL;
	auto_json json_object *pod = submit(&cluster, design, false, err);
	cluster.call = call;
	auto_json json_object *ready = pod != NULL ? start(&cluster, &pod, err) : NULL;
	cluster.call = NULL;

	if (ready == NULL) {
		if (err->code != ABX_NETWORK || pod != NULL)
			sandbox_delete(&cluster, pod_name(design), &left_for_prune);
		if (err->code == ABX_NO_SANDBOX)
			err->code = ABX_CREATION;
		return -1;
	}
	call->result = pod_record(ready);
	epp_answer(call);
	upkeep_sweep(&cluster);
	return 0;
}
