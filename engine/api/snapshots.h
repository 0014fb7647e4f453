/* The parts of a chore that deal with a provider's snapshots.  Each goes on with next, perhaps before it returns. */
#pragma once

#include "engine/api/chore.h"
#include "engine/state/names.h"

#define SNAPSHOT_TIMEOUT_MS (INT64_C(3600) * 1000)

/* Ask the provider for its stock of each form that one of entries has, and of also_form unless that is NULL. */
void snapshots_survey(struct chore *chore, json_object *entries, const char *also_form, chore_fn *next);

/* The surveyed item of an entry, or NULL if this account lacks it.  One with no ref yet is known by its tag. */
json_object *snapshots_item(const struct chore *chore, json_object *entry);

/* Make the chore's entry a checkpoint of the sandbox. */
void snapshots_take(struct chore *chore, const char *sandbox_id, chore_fn *next);

/* Note the provider's answer about the chore's entry, which is erased if that says that nothing was made. */
int snapshots_settle(struct chore *chore, json_object *result, const struct abx_error *failure, struct abx_error *err);

/* Delete these entries, which have refs.  Each loses its name; what is in use or fails stays, to be pruned. */
void snapshots_delete(struct chore *chore, json_object *entries, chore_fn *next);
