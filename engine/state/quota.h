/* What the admin allows: the defaults and maxima of a sandbox, and how many there may be.  Excess is ABX_QUOTA. */
#pragma once

#include "engine/supervisor/account.h"

/* Set once, at the start.  0 is no limit, and no default memory. */
extern struct quota {
	int64_t default_memory_mb, max_memory_mb, default_lifetime_s, max_lifetime_s, max_sandboxes;
} quota;

/* Fill in the defaults that follow from the maxima, or refuse those that exceed them. */
int quota_settle(struct abx_error *err);

/* For a create that names no memory; NULL if there is no default, or the provider could not enforce it. */
json_object *quota_default_memory(const struct account *account);

bool quota_has_room(int64_t count);

/* Hold places for count new sandboxes with these params.  Give each back once it is in the roster, or has failed. */
int quota_admit(json_object *params, int64_t count, struct abx_error *err);
void quota_give_back(int64_t count);

int quota_check_renewal(
    const struct account *account, const char *sandbox_id, int64_t timeout_s, struct abx_error *err);
