/* The API server.  Each call opens it anew, and so follows the kubeconfig as kubectl would. */
#pragma once

#include "plugins/cloud/wait.h"
#include "plugins/kubernetes/credential.h"

/* The first argument of each is cluster->config.namespace. */
#define PODS "/api/v1/namespaces/{}/pods"
#define EVENTS "/api/v1/namespaces/{}/events"
#define POLICIES "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies"

#define MERGE_PATCH "application/merge-patch+json"
/* Otherwise the server would drop a field that it does not know, even one that confines the Pod. */
#define STRICT CLOUD_PAIR("fieldValidation", "Strict")

/* For one thread.  Starts as { 0 }. */
struct cluster {
	struct kubeconfig config;
	struct epp_call *call; /* cancelling it ends any request; NULL to clean up */

	struct cloud cloud;
	struct credential credential;
	char *url, *address, *authority;
};

#define auto_cluster __attribute__((cleanup(cluster_release)))

int cluster_open(struct cluster *cluster, struct epp_call *call, struct abx_error *err);
void cluster_release(struct cluster *cluster);

/* With a fresh credential, for the next request. */
const struct cloud *cluster_cloud(struct cluster *cluster, struct abx_error *err);

json_object *cluster_json(struct cluster *cluster, struct cloud_request request, struct abx_error *err);
int cluster_send(struct cluster *cluster, struct cloud_request request, struct abx_error *err);

/* The items of the collection at path that the selectors, which may be NULL, choose. */
json_object *cluster_list(
    struct cluster *cluster, const char *path, const char *labels, const char *fields, struct abx_error *err);

/* One page of them, as the server gives it. */
json_object *cluster_page(struct cluster *cluster, const char *path, const char *labels, const char *fields,
    const char *cursor, struct abx_error *err);

/* The name under which the cluster knows us. */
char *cluster_user_name(struct cluster *cluster, struct abx_error *err);

/* An array of one item, which is consumed. */
json_object *list_of(json_object *item);
