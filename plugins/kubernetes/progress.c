#include "plugins/kubernetes/progress.h"

#include "plugins/cloud/feed.h"
#include "plugins/kubernetes/exec.h"
#include "plugins/kubernetes/options.h"
#include "plugins/kubernetes/sandbox.h"

/* After a while without a change, the events may know more.  Searching them is costly, so the while grows. */
#define QUIET_MS 2000
#define QUIET_MAX_MS 16000
#define REWATCH_PAUSE_MS 200
#define KNOCK_PAUSE_MS 100
#define KNOCKS_MAX 16 /* a start that takes longer gains little, and is left to the status */

enum outlook { FAILED = -1, STARTING, RUNNING, STUCK };

struct progress {
	struct cluster *cluster;
	json_object **pod;
	char *selector;
	struct feed watch;
};

static void
progress_release(struct progress *progress)
{
	free(progress->selector);
	feed_release(&progress->watch);
}

static enum outlook
judge_waiting(const char *container, const char *reason, const char *message, struct abx_error *err)
{
	bool is_helper = streq(container, POD_HELPER);

	if (list_index(JS_CHOICES("", "ContainerCreating", "PodInitializing"), reason) >= 0)
		return STARTING;
	if (strstr(reason, "Image") == NULL) {
		error_set(err, ABX_CREATION, "the Pod cannot start: %s: %s", reason, message);
		return STUCK;
	}
	error_set(err, is_helper ? ABX_CREATION : ABX_NO_TEMPLATE, "the cluster cannot pull the %simage: %s: %s",
	    is_helper ? "helper " : "", reason, message);
	error_suggest(err,
	    is_helper ? "Set the option \"helper_image\" to a BusyBox image that the nodes can pull."
		      : "Check the image's name. A private one needs the option \"image_pull_secrets\".");
	/* A kubelet that is asked for many pulls at once puts some off. */
	return streq(reason, "ImagePullBackOff") || strstr(message, "QPS exceeded") != NULL ? STUCK : FAILED;
}

/* If the Pod has failed or is stuck, err says why. */
static enum outlook
judge(json_object *pod, const char *container, struct abx_error *err)
{
	json_object *state = pod_state(pod, container);

	if (pod_has_ended(pod, err)) {
		err->code = ABX_CREATION;
		return FAILED;
	}
	if (js_has(state, "running"))
		return RUNNING;
	js_foreach (condition, cloud_member(pod, "status.conditions")) {
		if (streq(cloud_text(condition, "type"), "PodScheduled") &&
		    streq(cloud_text(condition, "status"), "False")) {
			error_set(err, ABX_QUOTA, "the cluster cannot schedule the Pod: %s",
			    cloud_text(condition, "message"));
			error_suggest(
			    err, "Ask for less, or raise the option \"pending_timeout\" if nodes are on their way.");
			return STUCK;
		}
	}
	return judge_waiting(container, cloud_text(state, "waiting.reason"), cloud_text(state, "waiting.message"), err);
}

/* A Pod whose runtime, network or volume cannot be set up looks as if it were just starting, and so for long does one
 * whose pull has failed. */
static enum outlook
judge_events(struct progress *progress, const char *container, struct abx_error *err)
{
	auto_free char *selector = xformat("involvedObject.uid=%s", cloud_text(*progress->pod, "metadata.uid"));
	auto_json json_object *events = cluster_list(progress->cluster, EVENTS, NULL, selector, err);
	json_object *last = NULL;

	js_foreach (event, events) {
		if (has_prefix(cloud_text(event, "message"), "Failed to pull image") &&
		    strstr(cloud_text(event, "involvedObject.fieldPath"), container) != NULL &&
		    judge_waiting(container, "ErrImagePull", cloud_text(event, "message"), err) == FAILED)
			return FAILED;
		if (strcmp(cloud_text(event, "lastTimestamp"), cloud_text(last, "lastTimestamp")) >= 0)
			last = event;
	}
	if (!streq(cloud_text(last, "type"), "Warning"))
		return STARTING;
	error_set(
	    err, ABX_CREATION, "the Pod cannot start: %s: %s", cloud_text(last, "reason"), cloud_text(last, "message"));
	return STUCK;
}

static int
start_watch(struct progress *progress, struct abx_error *err)
{
	struct cluster *cluster = progress->cluster;

	if (cluster_cloud(cluster, err) == NULL)
		return -1;
	progress->watch.stream = cloud_open(&cluster->cloud,
	    &(struct cloud_request){ "GET", PODS, CLOUD_ARGS(cluster->config.namespace),
		.query = CLOUD_PAIRS(CLOUD_PAIR("watch", "true"), CLOUD_PAIR("fieldSelector", progress->selector),
		    CLOUD_PAIR("resourceVersion", cloud_text(*progress->pod, "metadata.resourceVersion"))),
		.call = cluster->call, .silence_ms = CLOUD_FOREVER },
	    err);
	return progress->watch.stream != NULL ? 0 : -1;
}

static int
replace_pod(struct progress *progress, json_object *owned)
{
	js_release(progress->pod);
	*progress->pod = owned;
	return 1;
}

/* 1 once the Pod has changed, and 0 after quiet_ms. */
static int
await_change(struct progress *progress, int64_t quiet_ms, struct abx_error *err)
{
	int64_t deadline_ms = monotonic_ms() + quiet_ms;
	struct feed *watch = &progress->watch;
	const char *line;
	size_t len;

	if (watch->stream == NULL && start_watch(progress, err) < 0)
		return -1;
	while ((line = feed_line(watch, &len)) == NULL && !watch->ended) {
		int ready = feed_await(watch, deadline_ms, err);

		if (ready < 0 && err->code == ABX_CONNECTION)
			break;
		if (ready <= 0)
			return ready;
	}

	auto_json json_object *change = line != NULL ? js_parse(line, len, err) : NULL;
	if (streq(cloud_text(change, "type"), "MODIFIED"))
		return replace_pod(progress, js_ref(js_get(change, "object")));

	/* A watch may end, break or fall too far behind at any time. */
	feed_release(watch);
	if (cloud_sleep(progress->cluster->call, REWATCH_PAUSE_MS, err) < 0)
		return -1;

	json_object *pod = sandbox_fetch(progress->cluster, pod_name(*progress->pod), err);
	return pod != NULL ? replace_pod(progress, pod) : -1;
}

/* Whether the program has run in the container.  Any failure is left for the status to explain. */
static bool
is_answered(struct progress *progress, const char *container, const char *const *knock)
{
	struct abx_error ignored;

	for (int i = 0; i < KNOCKS_MAX && judge(*progress->pod, container, &ignored) == STARTING; i++) {
		int changed = await_change(progress, KNOCK_PAUSE_MS, &ignored);

		if (changed < 0)
			break;
		if (changed || !is_set(cloud_text(*progress->pod, "status.hostIP")))
			continue;

		auto_free char *said = exec_run(
		    progress->cluster, &(struct exec){ pod_name(*progress->pod), container, .argv = knock }, &ignored);
		if (said != NULL)
			return true;
	}
	return false;
}

int
progress_await(struct cluster *cluster, json_object **pod, const char *container, const char *const *knock,
    int64_t deadline_ms, struct abx_error *err)
{
	__attribute__((cleanup(progress_release))) struct progress progress = { cluster, pod,
		.selector = xformat("metadata.name=%s", pod_name(*pod)) };
	int64_t stuck_since_ms = 0, quiet_ms = QUIET_MS;

	if (knock != NULL && is_answered(&progress, container, knock))
		return 0;
	for (int changed = 1; changed >= 0; changed = await_change(&progress, quiet_ms, err)) {
		enum outlook outlook = judge(*pod, container, err);

		if (outlook == STARTING && !changed)
			outlook = judge_events(&progress, container, err);
		if (outlook == RUNNING || outlook == FAILED)
			return outlook == RUNNING ? 0 : -1;

		int64_t now_ms = monotonic_ms();
		quiet_ms = outlook == STARTING && !changed ? (int64_t)min_size(2 * quiet_ms, QUIET_MAX_MS) : QUIET_MS;
		stuck_since_ms = outlook != STUCK ? 0 : stuck_since_ms ?: now_ms;
		if (outlook == STUCK &&
		    (now_ms - stuck_since_ms >= options.pending_timeout * 1000 || now_ms > deadline_ms))
			return -1;
		if (now_ms > deadline_ms)
			return error_set(err, ABX_CREATION, "the Pod has not started within %d s", START_LIMIT_S);
	}
	return -1;
}
