/* Which cluster is meant, and who we are there, by kubectl's rules. */
#pragma once

#include "epp/js.h"

/* A context.  The trees have a kubeconfig's own keys, and every path in them is absolute. */
struct kubeconfig {
	json_object *cluster, *user;
	char *namespace;
};

/* From the files that the options name, or ~/.kube/config, or else the service account of the Pod that we run in. */
int kubeconfig_load(struct kubeconfig *ret_config, struct abx_error *err);
void kubeconfig_release(struct kubeconfig *config);

/* The PEM text that is given as KEY-data, or in the file KEY.  *ret_pem stays NULL if there is neither. */
int kubeconfig_read_pem(json_object *section, const char *key, char **ret_pem, struct abx_error *err);

/* A file's text, without the blanks at its end. */
char *kubeconfig_read_text(const char *path, struct abx_error *err);
