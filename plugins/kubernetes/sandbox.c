#include "plugins/kubernetes/sandbox.h"

#include "plugins/cloud/params.h"
#include "plugins/guest/tether.h"
#include "plugins/kubernetes/exec.h"

#define STATUS_LAG_MS 10000 /* how long a Pod may be shown as running after its end */

static struct tether_target
guest_of(const char *id)
{
	return (struct tether_target){ id, TETHER_MAIN };
}

json_object *
sandbox_fetch(struct cluster *cluster, const char *id, struct abx_error *err)
{
	bool is_name =
	    has_prefix(id, POD_NAME_PREFIX) && id[strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789-")] == '\0';
	auto_json json_object *pod = !is_name
	    ? NULL
	    : cluster_json(cluster,
		  (struct cloud_request){ "GET", PODS "/{}", .args = CLOUD_ARGS(cluster->config.namespace, id) }, err);

	if (pod_is_sandbox(pod))
		return take(&pod);
	if (!is_name || pod != NULL || err->code == ABX_NO_RESOURCE)
		error_set(err, ABX_NO_SANDBOX, "the sandbox %.80s does not exist in the namespace %s", id,
		    cluster->config.namespace);
	return NULL;
}

static json_object *
fetch_alive(struct cluster *cluster, const char *id, struct abx_error *err)
{
	auto_json json_object *pod = sandbox_fetch(cluster, id, err);

	return pod == NULL || pod_has_ended(pod, err) ? NULL : take(&pod);
}

int
sandbox_open_stream(const char *id, struct stream *stream, struct abx_error *err)
{
	struct cloud_poll poll = { "the Pod's status", STATUS_LAG_MS, .first_ms = 100, .longest_ms = 500 };
	auto_cluster struct cluster cluster = { 0 };
	struct abx_error over;

	if (cluster_open(&cluster, NULL, err) < 0)
		return -1;
	do {
		auto_json json_object *pod = fetch_alive(&cluster, id, err);

		if (pod == NULL)
			return -1;
		if (exec_start(&cluster, &(struct exec){ id, POD_MAIN, .argv = CLOUD_ARGS(POD_GUEST, "bridge") },
			stream, err) == 0)
			return 0;
	} while (err->code != ABX_AUTHENTICATION && cloud_poll_pause(&poll, &over) == 0);
	return error_wrap(err, "cannot reach the sandbox %s", id);
}

static int
open_for(struct epp_call *call, struct cluster *cluster, const char **ret_id, struct abx_error *err)
{
	return params_id(call, ret_id, err) < 0 ? -1 : cluster_open(cluster, call, err);
}

int
sandbox_get(struct epp_call *call, struct abx_error *err)
{
	auto_cluster struct cluster cluster = { 0 };
	int64_t expires_ms;
	const char *id;
	auto_json json_object *pod = open_for(call, &cluster, &id, err) < 0 ? NULL : fetch_alive(&cluster, id, err);

	if (pod == NULL)
		return -1;
	/* The Pod's status lags, and the note may be by another clock. */
	if (iso_time_parse(pod_note(pod, NOTE_EXPIRES), &expires_ms) && expires_ms <= wall_ms()) {
		auto_json json_object *alive = tether_call(guest_of(id), "sandbox.get", NULL, call->cancel_fd, err);

		if (alive == NULL)
			return -1;
	}
	call->result = pod_record(pod);
	return 0;
}

int
sandbox_list(struct epp_call *call, struct abx_error *err)
{
	auto_cluster struct cluster cluster = { 0 };
	const char *cursor = NULL;
	struct abx_error left_out;

	if (js_read(call->params, err, JS_FIELD("cursor", &cursor)) < 0 || cluster_open(&cluster, call, err) < 0)
		return -1;

	auto_free char *selector = pod_selector(&cluster, err);
	auto_json json_object *page =
	    selector == NULL ? NULL : cluster_page(&cluster, PODS, selector, NULL, cursor, err);
	if (page == NULL)
		return -1;

	json_object *records = js_array();
	js_foreach (pod, js_get(page, "items"))
		if (pod_is_sandbox(pod) && !pod_has_ended(pod, &left_out))
			js_append(records, pod_record(pod));
	call->result = js_object(
	    JS_OWN("sandboxes", records), JS_OPTIONAL(JS_REF("next", cloud_member(page, "metadata.continue"))));
	return 0;
}

/* Never by force: the policy would go with the Pod's object while its processes still ran. */
int
sandbox_delete(struct cluster *cluster, const char *id, struct abx_error *err)
{
	int status = cluster_send(cluster,
	    (struct cloud_request){ "DELETE", PODS "/{}", .args = CLOUD_ARGS(cluster->config.namespace, id) }, err);

	return status < 0 && err->code != ABX_NO_RESOURCE ? -1 : 0;
}

int
sandbox_kill(struct epp_call *call, struct abx_error *err)
{
	auto_cluster struct cluster cluster = { 0 };
	const char *id;

	if (open_for(call, &cluster, &id, err) < 0)
		return -1;

	auto_json json_object *pod = sandbox_fetch(&cluster, id, err);
	if (pod == NULL)
		return err->code == ABX_NO_SANDBOX ? 0 : -1;
	if (sandbox_delete(&cluster, id, err) < 0)
		return -1;
	tether_close_ports(guest_of(id));
	return 0;
}

json_object *
sandbox_tell_guest(struct cluster *cluster, const char *id, const char *method, json_object *params, json_object *notes,
    struct abx_error *err)
{
	int64_t asked_ms = wall_ms(), timeout = EPP_LIFETIME_DEFAULT_S;
	auto_json json_object *answer = js_read(params, err, JS_FIELD("timeout", &timeout)) < 0
	    ? NULL
	    : tether_call(guest_of(id), method, params, cluster->call->cancel_fd, err);
	auto_json json_object *patch = js_object(JS_OWN("metadata", js_object(JS_REF("annotations", notes))));

	if (answer == NULL)
		return NULL;
	js_set(notes, JS_STR(NOTE_STATUS, streq(cloud_text(answer, "status"), "paused") ? "paused" : "running"));
	if (streq(method, "sandbox.set_timeout"))
		js_set(notes, JS_STR(NOTE_EXPIRES, iso_time_format(asked_ms + timeout * 1000).text));
	return cluster_json(cluster,
	    (struct cloud_request){ "PATCH", PODS "/{}", CLOUD_ARGS(cluster->config.namespace, id), .json = patch,
		.content_type = MERGE_PATCH, .repeat = CLOUD_SAFE, .not_found = ABX_NO_SANDBOX },
	    err);
}

int
sandbox_change(struct epp_call *call, struct abx_error *err)
{
	auto_cluster struct cluster cluster = { 0 };
	auto_json json_object *notes = js_object();
	const char *id;
	auto_json json_object *pod = open_for(call, &cluster, &id, err) < 0
	    ? NULL
	    : sandbox_tell_guest(&cluster, id, call->method, call->params, notes, err);

	return pod != NULL ? 0 : -1;
}

int
sandbox_port_url(struct epp_call *call, struct abx_error *err)
{
	return tether_port_url(guest_of(cloud_text(call->params, "sandbox_id")), "kubernetes", call, err);
}
