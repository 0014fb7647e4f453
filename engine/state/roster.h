/*
 * The sandboxes that were made from this home and not yet killed from it: the only ones that may be pruned.  Each is a
 * file in roster/PROVIDER/, named by the digest of its id, and kept for 30 days after its last change:
 * {"version": 1, "account": DIGEST, "made_at": TIME, "started_at": TIME or null, "end_at": TIME}.
 *
 * A sandbox that is missing here is merely never pruned or counted, so failures are only logged.
 */
#pragma once

#include "engine/supervisor/account.h"

/* info is the API's. */
void roster_add(const struct account *account, json_object *info, int64_t timeout_s);
void roster_renew(const struct account *account, const char *sandbox_id, int64_t timeout_s);
void roster_remove(const struct account *account, const char *sandbox_id);

/* How many, of all providers, have not reached their end. */
size_t roster_count_live(void);

/* Those of them that are this account's, as a token for roster_discount. */
json_object *roster_counted(const struct account *account);

/* Stop counting those of counted whose ids are not keys of listed.  They stay in the roster. */
void roster_discount(const struct account *account, json_object *counted, json_object *listed);

/* Since it was made; 0 for one that is not here. */
int64_t roster_age_s(const struct account *account, const char *sandbox_id);

/* Why this listed sandbox is left over, newly allocated; NULL if it is someone else's or still wanted. */
char *roster_judge(const struct account *account, json_object *info);
