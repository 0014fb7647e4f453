/* Work of several calls that goes on when its client hangs up, since it makes or deletes what must not be lost. */
#pragma once

#include "engine/api/request.h"

struct chore;

/* One call at a time.  Its completion gets the step as its argument. */
struct step {
	struct chore *chore;
	struct op op;
	const char *method;
	json_object *params;
	int64_t timeout_ms;
	op_done_fn *done;
};

/* What follows a part of a chore; err is NULL if that went well. */
typedef void chore_fn(struct chore *chore, const struct abx_error *err);

/* The first member of its owner. */
struct chore {
	struct account *account;
	struct child *child;
	const char *provider;
	uint64_t capabilities;
	struct step step;

	/* For snapshots.h. */
	json_object *entry; /* the snapshot that is being made */
	json_object *stock; /* what the provider has: {FORM: {REF: item}} */
	json_object *doomed;
	chore_fn *next;

	struct op_queue client;
	void (*release)(struct chore *chore);
};

/* A zeroed owner of this size, working for req, whose child is ready.  release may be NULL. */
void *chore_begin(struct request *req, size_t size, void (*release)(struct chore *chore));

/* Starts the provider again if need be.  params is consumed; a timeout_ms of 0 is the provider's usual one. */
void step_call(struct step *step, const char *method, json_object *params, int64_t timeout_ms, op_done_fn *done);

static inline struct chore *
chore_of(void *step)
{
	return ((struct step *)step)->chore;
}

bool chore_awaited(struct chore *chore);

/* Each of these tells the client, if there still is one, and frees the owner.  body is consumed. */
void chore_reply(struct chore *chore, int status, json_object *body);
void chore_fail(struct chore *chore, const struct abx_error *err);
chore_fn chore_reply_ok;
