/*
 * What the engine remembers of creates that had an Idempotency-Key, across restarts, for a day.  Each is a file
 * in the home's idempotency/ folder: {"version": 1, "request": DIGEST, "sandbox": ANSWER}, where the sandbox is
 * null from just before the provider is called until it has answered.
 */
#pragma once

#include "engine/store/digest.h"
#include "engine/supervisor/account.h"

struct ledger_key {
	struct digest name; /* of the key and its account */
	struct digest request;
};

struct ledger_key ledger_key(const struct account *account, const char *key, json_object *params);
int ledger_check_same(const char *first_request, const struct ledger_key *repeat, struct abx_error *err);

enum ledger_verdict { LEDGER_NEW, LEDGER_UNSETTLED, LEDGER_SETTLED };

/* The verdict, with *ret_sandbox if it is settled; or -1, as for a key that came with another request before. */
int ledger_look_up(const struct ledger_key *key, json_object **ret_sandbox, struct abx_error *err);
int ledger_write(const struct ledger_key *key, json_object *sandbox, struct abx_error *err);
void ledger_erase(const struct ledger_key *key);
