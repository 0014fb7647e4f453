#include "plugins/kubernetes/policy.h"

#include "plugins/kubernetes/exec.h"
#include "plugins/kubernetes/options.h"

#define KUBELET_PORT "10250"
#define DNS_PORT 53
#define ENFORCEMENT_LIMIT_MS 15000
#define PROBE_SCRIPT \
	"exec " POD_GUEST " probe \"$0\" " KUBELET_PORT " $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT"

static int
refuse(struct abx_error *err)
{
	error_recode(
	    err, ABX_UNSUPPORTED, "the cluster cannot be shown to enforce the network \"%s\"", options.network);
	return error_suggest(err,
	    "Use a namespace that admits CAP_NET_ADMIN, or a network plugin that enforces NetworkPolicy and no wider "
	    "policy; or accept all that a Pod can reach, with --network unrestricted.");
}

static bool
satisfies(json_object *labels, json_object *expression)
{
	const char *test = cloud_text(expression, "operator"),
		   *value = js_as_string(js_get(labels, cloud_text(expression, "key")));
	bool among = value != NULL && js_contains(js_get(expression, "values"), value);

	if (streq(test, "In") || streq(test, "NotIn"))
		return among == streq(test, "In");
	return (value != NULL) == streq(test, "Exists");
}

static bool
selects(json_object *selector, json_object *labels)
{
	js_foreach_member (wanted, js_get(selector, "matchLabels"))
		if (!js_has(labels, wanted.key) ||
		    !streq(js_as_text(js_get(labels, wanted.key)), js_as_text(wanted.value)))
			return false;
	js_foreach (expression, js_get(selector, "matchExpressions"))
		if (!satisfies(labels, expression))
			return false;
	return true;
}

/* Policies add up, so another that lets the Pod out cannot be overruled.  1 if others keep it in already. */
static int
examine_others(struct cluster *cluster, json_object *pod, struct abx_error *err)
{
	auto_json json_object *others = cluster_list(cluster, POLICIES, "!" LABEL_SANDBOX, NULL, err);
	bool isolated = false;

	js_foreach (other, others) {
		if (!js_contains(cloud_member(other, "spec.policyTypes"), "Egress") ||
		    !selects(cloud_member(other, "spec.podSelector"), cloud_member(pod, "metadata.labels")))
			continue;
		if (js_count(cloud_member(other, "spec.egress")) > 0) {
			error_set(err, ABX_UNSUPPORTED, "the NetworkPolicy %s lets sandboxes out",
			    cloud_text(other, "metadata.name"));
			return refuse(err);
		}
		isolated = true;
	}
	return others != NULL ? isolated : -1;
}

/* 1 if the node or the API server answers the Pod; err then says which. */
static int
probe(struct cluster *cluster, json_object *pod, struct abx_error *err)
{
	auto_free char *verdict = exec_run(cluster,
	    &(struct exec){ pod_name(pod), POD_HELPER,
		.argv = CLOUD_ARGS("sh", "-c", PROBE_SCRIPT, cloud_text(pod, "status.hostIP")) },
	    err);

	if (verdict == NULL)
		return error_wrap(err, "cannot probe the Pod's network");
	if (streq(verdict, "closed"))
		return 0;
	error_set(err, ABX_UNSUPPORTED, "under a policy that allows nothing, the Pod still finds %.80s", verdict);
	return 1;
}

static int
close_all(struct cluster *cluster, json_object *pod, struct abx_error *err)
{
	auto_json json_object *label = js_object(JS_STR(LABEL_SANDBOX, pod_name(pod)));
	json_object *owner = js_object(JS_STR("apiVersion", "v1"), JS_STR("kind", "Pod"), JS_STR("name", pod_name(pod)),
	    JS_STR("uid", cloud_text(pod, "metadata.uid")));
	auto_json json_object *policy =
	    js_object(JS_STR("apiVersion", "networking.k8s.io/v1"), JS_STR("kind", "NetworkPolicy"),
		JS_OWN("metadata",
		    js_object(JS_STR("name", pod_name(pod)), JS_REF("labels", label),
			JS_OWN("ownerReferences", list_of(owner)))),
		JS_OWN("spec",
		    js_object(JS_OWN("podSelector", js_object(JS_REF("matchLabels", label))),
			JS_OWN("policyTypes", js_strings(JS_CHOICES("Ingress", "Egress"))))));

	return cluster_send(cluster,
	    (struct cloud_request){
		"POST", POLICIES, CLOUD_ARGS(cluster->config.namespace), CLOUD_PAIRS(STRICT), .json = policy },
	    err);
}

static int
await_enforcement(struct cluster *cluster, json_object *pod, struct abx_error *err)
{
	struct cloud_poll poll = { "the policy", ENFORCEMENT_LIMIT_MS, .call = cluster->call };
	struct abx_error over;
	int open;

	while ((open = probe(cluster, pod, err)) > 0)
		if (cloud_poll_pause(&poll, &over) < 0)
			return refuse(err);
	return open;
}

static json_object *
cidr_of(const struct range *range)
{
	struct range_text shown = range_format(range);
	auto_free char *cidr = xformat("%.*s/%d", (int)strcspn(shown.text, "/"), shown.text, range->bits);

	return js_string(cidr);
}

/* The range, less those of holes that lie in it. */
static json_object *
block_of(struct range range, const struct ranges *holes)
{
	json_object *except = js_array();

	for (size_t i = 0; i < holes->count; i++)
		if (range_contains(&range, &holes->items[i]))
			js_append(except, cidr_of(&holes->items[i]));
	return js_object(JS_OWN("ipBlock", js_object(JS_OWN("cidr", cidr_of(&range)), JS_OWN("except", except))));
}

/* peer is consumed.  A port of 0 is any. */
static void
add_rule(json_object *rules, json_object *peer, int port)
{
	json_object *ports = js_array();

	for (const char *const *protocol = JS_CHOICES("TCP", "UDP"); port != 0 && *protocol != NULL; protocol++)
		js_append(ports, js_object(JS_STR("protocol", *protocol), JS_INT("port", port)));
	js_append(rules, js_object(JS_OWN("to", list_of(peer)), JS_OWN("ports", ports)));
}

static int
add_internet(json_object *rules, json_object *pod, struct abx_error *err)
{
	auto_ranges struct ranges closed = { 0 };
	auto_free char *node = pod_node_addresses(pod);

	if (ranges_parse_allowed(&closed, node, err) < 0)
		return error_set(err, ABX_PROVIDER, "the node's addresses are unusable: %.200s", node);
	ranges_add_not_public(&closed);
	add_rule(rules, block_of(range_of("0.0.0.0/0"), &closed), 0);
	add_rule(rules, block_of(range_of("2000::/3"), &closed), 0);

	json_object *system = js_object(JS_STR("kubernetes.io/metadata.name", "kube-system"));
	add_rule(rules, js_object(JS_OWN("namespaceSelector", js_object(JS_OWN("matchLabels", system)))), DNS_PORT);
	return 0;
}

static int
open_wanted(struct cluster *cluster, json_object *pod, struct abx_error *err)
{
	json_object *rules = js_array();
	auto_json json_object *patch = js_object(JS_OWN("spec", js_object(JS_OWN("egress", rules))));

	if (streq(options.network, "internet") && add_internet(rules, pod, err) < 0)
		return -1;
	for (size_t i = 0; i < options.allowed.count; i++)
		add_rule(
		    rules, block_of(options.allowed.items[i], &(struct ranges){ 0 }), options.allowed.items[i].port);
	if (js_count(rules) == 0)
		return 0;
	return cluster_send(cluster,
	    (struct cloud_request){ "PATCH", POLICIES "/{}", CLOUD_ARGS(cluster->config.namespace, pod_name(pod)),
		CLOUD_PAIRS(STRICT), .json = patch, .content_type = MERGE_PATCH, .repeat = CLOUD_SAFE },
	    err);
}

int
policy_impose(struct cluster *cluster, json_object *pod, struct abx_error *err)
{
	/* Silence proves something only if there would be an answer without a policy. */
	int telling = examine_others(cluster, pod, err) ?: probe(cluster, pod, err);
	if (telling == 0) {
		error_set(
		    err, ABX_UNSUPPORTED, "the Pod reaches neither its node nor the API server even without a policy");
		return refuse(err);
	}
	if (telling < 0 || close_all(cluster, pod, err) < 0 || await_enforcement(cluster, pod, err) < 0)
		return -1;
	return open_wanted(cluster, pod, err);
}
