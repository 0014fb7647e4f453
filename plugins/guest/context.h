/* A context: a kernel that is started when it is needed, and the runs that wait their turn at it. */
#pragma once

#include <bsd/sys/queue.h>

#include "plugins/guest/kernel.h"

struct run;

struct context {
	TAILQ_ENTRY(context) entry;
	char *id; /* NULL for a stateless run's, which ends with that run */
	const struct language *language;
	struct user user;
	struct kernel *kernel;
	TAILQ_HEAD(, run) runs;     /* only the first can have started */
	bool has_state, state_lost; /* the second, until a run has been told */
	bool established;           /* its kernel has been ready: until then a failure deletes it */
};

TAILQ_HEAD(context_list, context);
extern struct context_list contexts; /* oldest first */

struct context *context_new(const char *id, const struct language *language, const struct user *user);

/* These kill the kernel's tree and fail the runs; what happened is "restarted" or "deleted". */
void context_reset(struct context *context, const char *what_happened);
void context_free(struct context *context, const char *what_happened);

json_object *context_describe(const struct context *context);

/*
 * Take the job's link, and answer it once code has run; code and env are lent from the job's params.  For NULL code
 * the answer describes the context, once its kernel is ready.  The context may be gone when this returns.
 */
void context_enqueue(struct context *context, struct job *job, const char *code, json_object *env, int64_t timeout_s);
