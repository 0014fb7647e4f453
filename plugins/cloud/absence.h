/* A sandbox that does not answer because it is gone or paused, which only its control plane can tell. */
#pragma once

#include "plugins/cloud/cloud.h"

/* Whether a call's failure came from the way to the sandbox, so that the control plane is worth asking. */
bool absence_may_explain(struct epp_call *call, const struct abx_error *err);

/* These return -1.  What is gone is dropped from the memo too. */
int absence_gone(const struct cloud *api, const char *id, struct abx_error *err);
int absence_paused(const char *id, struct abx_error *err);
