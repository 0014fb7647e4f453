/* Making local sandboxes.  One is kept built and unclaimed, so that a create only has to claim it. */
#pragma once

#include "epp/plugin.h"
#include "plugins/local/state.h"

/* state must last. */
int creator_configure(json_object *config, const char *data_dir, const struct state *state, struct abx_error *err);

/* "sandbox.create" */
epp_method_fn creator_create;

/* The same for a call that is the provider's own: it is not checked or answered, and needs no spare. */
int creator_try(struct epp_call *call, const char *reach, struct abx_error *err);

/* What the options let a sandbox reach; NULL if it gets no network at all. */
const char *creator_reach(void);

const char *creator_data_dir(void);

/* Those of a sandbox of "base", as in ids.h. */
json_object *creator_ids(void);
