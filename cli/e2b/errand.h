/* A verb of epp/shell_verbs.sh, or any program, run by a command as some user of a sandbox. */
#pragma once

#include "cli/sse.h"

/* Starts zeroed, but for takes_input. */
struct errand {
	bool takes_input;
	char *route; /* of its process */

	const char *subject;
	struct sse sse;
	struct buf output, complaint;
};

#define auto_errand __attribute__((cleanup(errand_release)))

void errand_release(struct errand *errand);

/* The second word must outlive it, and is named in its errors. */
int errand_start(struct errand *errand, const struct connection *engine, const char *user, const char *const *words,
    struct abx_error *err);

/* Lends the next part of its stdout; 0 is a good end. */
ssize_t errand_read(struct errand *errand, const void **ret_bytes, struct abx_error *err);

/* Wait for its end.  output may be NULL. */
int errand_finish(struct errand *errand, struct buf *output, struct abx_error *err);

/* Start and finish. */
int errand_run(const struct connection *engine, const char *user, const char *const *words, struct buf *output,
    struct abx_error *err);
