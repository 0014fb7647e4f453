#include "plugins/kubernetes/cluster.h"

#include "plugins/cloud/message.h"

#define PAGE_SIZE "100"
#define HTTP_UNAUTHORIZED 401
#define HTTP_FORBIDDEN 403
#define HTTP_NOT_FOUND 404

json_object *
list_of(json_object *item)
{
	json_object *list = js_array();

	js_append(list, item);
	return list;
}

/* As with kubectl, a token is never sent in the clear. */
static int
sign(const struct cloud *cloud, struct cloud_message *message, struct abx_error *err)
{
	const char *token = ((const struct cluster *)cloud->arg)->credential.token;
	auto_free char *value = token != NULL && message->tls ? xformat("Bearer %s", token) : NULL;

	return cloud_add_header(message, CLOUD_SECRET("Authorization", value), err);
}

/* A 403 is also how admission refuses a Pod, and only the message tells. */
static void
explain(const struct cloud *, int status, json_object *body, struct abx_error *err)
{
	const char *message = cloud_text(body, "message");

	if (status == HTTP_UNAUTHORIZED) {
		error_suggest(err, "Renew the kubeconfig's credentials, until `kubectl get pods` works.");
	} else if (status == HTTP_NOT_FOUND && !streq(cloud_text(body, "kind"), "Status")) {
		err->code = ABX_PROVIDER;
		error_suggest(err, "Check that the kubeconfig's server is a Kubernetes API server.");
	} else if (status != HTTP_FORBIDDEN) {
		return;
	} else if (!is_set(message) || strstr(message, "\" cannot ") != NULL) {
		auto_free char *folder = program_folder();

		error_suggest(
		    err, "Check the namespace, or have its owner grant you the role in %s/rbac.yaml.", folder);
	} else if (strstr(message, " quota: ") != NULL) {
		err->code = ABX_QUOTA;
		error_suggest(err, "Delete sandboxes, or fit the options \"requests\" and \"limits\" to the quota.");
	} else {
		err->code = ABX_CREATION;
		if (strstr(message, "violates PodSecurity") != NULL)
			error_suggest(err, "Set the option \"run_as_user\", as in --opt run_as_user=1000.");
	}
}

/* Dial the server's address, and expect the certificate of name. */
static void
rename_server(struct cluster *cluster, const char *server, const char *name)
{
	const char *host = strstr(server, "//") + 2, *path = host + strcspn(host, "/");
	const char *port = memrchr(host, ':', path - host);

	if (port == NULL || path[-1] == ']')
		port = path;
	cluster->address = xformat("%.*s%s", (int)(path - host), host, port == path ? ":" : "");
	cluster->url = xformat("%.*s%s%s", (int)(host - server), server, name, port);
}

int
cluster_open(struct cluster *cluster, struct epp_call *call, struct abx_error *err)
{
	const char *server, *name = NULL, *proxy = NULL;
	bool unverified = false;

	if (kubeconfig_load(&cluster->config, err) < 0)
		return -1;
	if (js_read_text(cluster->config.cluster, err, JS_FIELD("server", &server, .required = true),
		JS_FIELD("tls-server-name", &name), JS_FIELD("proxy-url", &proxy),
		JS_FIELD("insecure-skip-tls-verify", &unverified)) < 0)
		return error_recode(err, ABX_CONFIG, "the kubeconfig's cluster");
	if (cloud_check_url("the kubeconfig's server", server, err) < 0 ||
	    kubeconfig_read_pem(cluster->config.cluster, "certificate-authority", &cluster->authority, err) < 0)
		return -1;
	if (is_set(name))
		rename_server(cluster, server, name);
	cluster->call = call;
	cluster->cloud = (struct cloud){ "the cluster", cluster->url ?: server, .connect_to = cluster->address,
		.proxy = is_set(proxy) ? proxy : NULL, .ca_pem = cluster->authority,
		.unverified = unverified && cluster->authority == NULL, .sign = sign, .explain = explain,
		.arg = cluster };
	return 0;
}

void
cluster_release(struct cluster *cluster)
{
	kubeconfig_release(&cluster->config);
	credential_release(&cluster->credential);
	free_at(&cluster->url);
	free_at(&cluster->address);
	free_at(&cluster->authority);
}

const struct cloud *
cluster_cloud(struct cluster *cluster, struct abx_error *err)
{
	credential_release(&cluster->credential);
	if (credential_get(&cluster->config, &cluster->credential, err) < 0)
		return NULL;
	cluster->cloud.certificate_pem = cluster->credential.certificate_pem;
	cluster->cloud.key_pem = cluster->credential.key_pem;
	return &cluster->cloud;
}

json_object *
cluster_json(struct cluster *cluster, struct cloud_request request, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };

	request.call = cluster->call;
	request.reply = &reply;
	/* What was refused with 401 has had no effect, so even a create can be sent again. */
	for (bool renewed = false; cluster_cloud(cluster, err) != NULL; renewed = true) {
		json_object *answer = cloud_json(&cluster->cloud, &request, err);

		if (reply.status != HTTP_UNAUTHORIZED || renewed ||
		    !credential_reject(&cluster->config, &cluster->credential))
			return answer;
	}
	return NULL;
}

int
cluster_send(struct cluster *cluster, struct cloud_request request, struct abx_error *err)
{
	auto_json json_object *answer = cluster_json(cluster, request, err);

	return answer != NULL ? 0 : -1;
}

json_object *
cluster_page(struct cluster *cluster, const char *path, const char *labels, const char *fields, const char *cursor,
    struct abx_error *err)
{
	auto_json json_object *page = cluster_json(cluster,
	    (struct cloud_request){ "GET", path, CLOUD_ARGS(cluster->config.namespace),
		.query = CLOUD_PAIRS(CLOUD_PAIR("labelSelector", labels), CLOUD_PAIR("fieldSelector", fields),
		    CLOUD_PAIR("limit", PAGE_SIZE), CLOUD_PAIR("continue", cursor)) },
	    err);

	if (page == NULL || js_has(page, "items"))
		return take(&page);
	error_set(err, ABX_PROVIDER, "the answer of the cluster holds no list");
	return NULL;
}

json_object *
cluster_list(struct cluster *cluster, const char *path, const char *labels, const char *fields, struct abx_error *err)
{
	auto_json json_object *all = js_array();
	auto_free char *cursor = NULL;

	do {
		auto_json json_object *page = cluster_page(cluster, path, labels, fields, cursor, err);

		if (page == NULL)
			return NULL;
		js_foreach (item, js_get(page, "items"))
			js_append(all, js_ref(item));
		free(cursor);
		cursor = xstrdup(cloud_text(page, "metadata.continue"));
	} while (is_set(cursor));
	return take(&all);
}

char *
cluster_user_name(struct cluster *cluster, struct abx_error *err)
{
	auto_json json_object *question =
	    js_object(JS_STR("apiVersion", "authentication.k8s.io/v1"), JS_STR("kind", "SelfSubjectReview"));
	auto_json json_object *review = cluster_json(cluster,
	    (struct cloud_request){
		"POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", .json = question, .repeat = CLOUD_SAFE },
	    err);

	if (is_set(cloud_text(review, "status.userInfo.username")))
		return xstrdup(cloud_text(review, "status.userInfo.username"));
	if (review != NULL || err->code == ABX_NO_RESOURCE) {
		error_set(
		    err, ABX_CONFIG, "the cluster does not say who you are, as those before Kubernetes 1.28 do not");
		error_suggest(err, "Set the option \"owner\" to a name of your own.");
	}
	return NULL;
}
