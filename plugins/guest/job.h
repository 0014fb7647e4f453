/* One call to the guest. */
#pragma once

#include "plugins/guest/link.h"

struct job {
	struct link link; /* whoever takes its descriptor owes the answer */
	json_object *params;
	json_object *result; /* set by the method; NULL answers {} */
	int kept_fd;         /* for a worker: what it keeps open beside the link, or -1 */
};

typedef int job_fn(struct job *job, struct abx_error *err);

/* Run fn and answer, unless it took the link. */
void job_run(struct job *job, job_fn *fn);

/* Run fn in a process of its own, where it may block.  The worker takes the link. */
int job_fork(struct job *job, job_fn *fn, struct abx_error *err);

/* Say that the streams are open; info, which may be NULL, is consumed. */
int job_open(struct job *job, json_object *info, struct abx_error *err);

/* The caller's bytes in either direction, in the shapes that epp/tar.h takes; job is a struct job. */
int job_write(const void *bytes, size_t len, void *job, struct abx_error *err);
ssize_t job_read(const void **ret_bytes, void *job, struct abx_error *err);

/* Write bytes, if there are any, and empty the buffer. */
int job_flush(struct job *job, struct buf *bytes, struct abx_error *err);

/* Copy all the caller's input to fd, which is called what in an error.  It stops if the caller hangs up. */
int job_read_into(struct job *job, int fd, const char *what, struct abx_error *err);
