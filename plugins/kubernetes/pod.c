#include "plugins/kubernetes/pod.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>

#include "plugins/guest/container.h"
#include "plugins/kubernetes/options.h"

#define OWNER_DIGEST_SIZE 16

char *
pod_owner(struct cluster *cluster, struct abx_error *err)
{
	auto_free char *name = is_set(options.owner) ? xstrdup(options.owner) : cluster_user_name(cluster, err);
	uint8_t digest[OWNER_DIGEST_SIZE];
	struct sha256_ctx hash;

	if (name == NULL)
		return NULL;
	sha256_init(&hash);
	sha256_update(&hash, strlen(name), (const uint8_t *)name);
	sha256_digest(&hash, sizeof(digest), digest);

	char *label = xalloc(BASE16_ENCODE_LENGTH(sizeof(digest)) + 1);
	base16_encode_update(label, sizeof(digest), digest);
	return label;
}

char *
pod_selector(struct cluster *cluster, struct abx_error *err)
{
	auto_free char *owner = pod_owner(cluster, err);

	return owner != NULL ? xformat(LABEL_OWNER "=%s", owner) : NULL;
}

const char *
pod_name(json_object *pod)
{
	return cloud_text(pod, "metadata.name");
}

const char *
pod_note(json_object *pod, const char *key)
{
	return js_as_string(js_get(cloud_member(pod, "metadata.annotations"), key)) ?: "";
}

bool
pod_is_sandbox(json_object *pod)
{
	return has_prefix(pod_name(pod), POD_NAME_PREFIX) &&
	    streq(cloud_text(pod, "metadata.labels." LABEL_SANDBOX), pod_name(pod));
}

char *
pod_node_addresses(json_object *pod)
{
	struct buf list = { 0 };

	buf_add_text(&list, cloud_text(pod, "status.hostIP"));
	js_foreach (address, cloud_member(pod, "status.hostIPs"))
		if (address_index > 0)
			buf_printf(&list, ",%s", cloud_text(address, "ip"));
	return buf_take(&list);
}

json_object *
pod_state(json_object *pod, const char *container)
{
	js_foreach (status,
	    cloud_member(
		pod, streq(container, POD_HELPER) ? "status.initContainerStatuses" : "status.containerStatuses"))
		if (streq(cloud_text(status, "name"), container))
			return js_get(status, "state");
	return NULL;
}

/* The guest completes only when the kubelet tells it to, and a kubelet may then lose its own reason. */
static const char *
in_words(const char *reason)
{
	if (streq(reason, "Completed"))
		return "the kubelet stopped it, as it does to evict a Pod";
	return streq(reason, "OOMKilled") ? "it ran out of memory" : reason;
}

bool
pod_has_ended(json_object *pod, struct abx_error *why)
{
	json_object *end = js_get(pod_state(pod, POD_MAIN), "terminated");
	const char *name = pod_name(pod), *phase = cloud_text(pod, "status.phase");

	if (is_set(cloud_text(pod, "metadata.deletionTimestamp"))) {
		error_set(why, ABX_NO_SANDBOX, "the sandbox %s was deleted", name);
		return true;
	}
	if (end == NULL && !streq(phase, "Failed") && !streq(phase, "Succeeded"))
		return false;
	if (js_as_number(js_get(end, "exitCode")) == CONTAINER_EXPIRED_STATUS) {
		error_set(why, ABX_NO_SANDBOX, "the sandbox %s expired at %.40s", name, cloud_text(end, "finishedAt"));
		error_suggest(why, "Create a new one with a longer timeout, or renew the timeout while you use it.");
		return true;
	}

	json_object *cause = is_set(cloud_text(pod, "status.reason")) ? js_get(pod, "status")
	    : end != NULL                                             ? end
			  : js_get(pod_state(pod, POD_HELPER), "terminated");
	const char *reason = cloud_text(cause, "reason");
	/* Once the workload has run, it may have written the container's message. */
	const char *message = cause == end && is_set(pod_note(pod, NOTE_STATUS)) ? "" : cloud_text(cause, "message");
	error_set(why, ABX_NO_SANDBOX, "the sandbox %s has ended: %.80s%s%.800s", name,
	    is_set(reason) ? in_words(reason) : phase, is_set(message) ? ": " : "", message);
	return true;
}

json_object *
pod_record(json_object *pod)
{
	const char *fixed = pod_note(pod, NOTE_RECORD), *status = pod_note(pod, NOTE_STATUS);
	struct abx_error the_id_is_enough;
	json_object *record = js_parse(fixed, strlen(fixed), &the_id_is_enough) ?: js_object();

	js_set(record, JS_STR("sandbox_id", pod_name(pod)), JS_STR("status", is_set(status) ? status : "creating"),
	    JS_STR("created_at",
		is_set(status) ? pod_note(pod, NOTE_STARTED) : cloud_text(pod, "metadata.creationTimestamp")),
	    JS_OPTIONAL(JS_STR("expires_at", is_set(status) ? pod_note(pod, NOTE_EXPIRES) : NULL)));
	return record;
}
