/* What proves a kubeconfig's user to the cluster: from the file itself, from files that it names, or from its plugin.
 */
#pragma once

#include "plugins/kubernetes/kubeconfig.h"

/* Each may be NULL.  Starts as { 0 }. */
struct credential {
	char *token, *certificate_pem, *key_pem;
};

/* Files are read anew, since they rotate.  A plugin's answer is kept until it expires. */
int credential_get(const struct kubeconfig *config, struct credential *ret_credential, struct abx_error *err);
void credential_release(struct credential *credential);

/* The cluster has refused it.  True if asking again may give another. */
bool credential_reject(const struct kubeconfig *config, const struct credential *credential);
