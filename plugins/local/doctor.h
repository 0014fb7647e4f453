/* What this host can do for local sandboxes, found out by making some. */
#pragma once

#include "epp/plugin.h"

/* Answer "provider.doctor".  kill is the provider's "sandbox.kill". */
int doctor_run(struct epp_call *call, epp_method_fn *kill, struct abx_error *err);
