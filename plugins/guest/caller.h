/*
 * Whoever waits for a kernel: a link that is sent a run's output and then an answer, without blocking the guest.
 * Each run writes to pipes of its own, so a job that it leaves behind cannot write into a later one.
 */
#pragma once

#include "plugins/guest/setup.h"

struct caller;

/* Takes the job's link.  hung_up may call caller_answer; if it does not, the output is discarded from then on. */
struct caller *caller_new(struct job *job, void (*hung_up)(void *arg), void *arg);

/* Make the pipes for stdout and stderr, and lend their paths.  A slow link slows their writers down. */
int caller_capture(struct caller *caller, const struct user *user, const char *ret_paths[2], struct abx_error *err);

/* Add text to stderr, after what has been written so far. */
void caller_note(struct caller *caller, const char *text);

/* Send what the pipes hold now, then result or err.  The caller frees itself once that has gone. */
void caller_answer(struct caller *caller, json_object *result, const struct abx_error *err);
