/* A command in a sandbox, with its streams joined to abx's own. */
#pragma once

#include "cli/feeder.h"

/* Takes the command's stdout (0) or stderr (1).  The first call, which may bring no bytes, says that it has started. */
typedef void job_sink_fn(int stream, const char *bytes, size_t len, void *arg);

/* Starts zeroed, but for the first group of members. */
struct job {
	const struct connection *connection;
	bool collects;        /* keep the output for job_result instead of printing it */
	bool quits_when_idle; /* job_replay stops once it has caught up */
	job_sink_fn *sink;    /* if set, gets the output instead */
	void *sink_arg;

	json_object *request;
	bool forwards_stdin;
	struct feeder feeder;

	json_object *pid;
	char *route, *last_event_id;
	unsigned event_count;
	int64_t started_ms, ended_ms, exit_code;
	bool ended, truncated, gap, reader_left;
	struct buf kept[2];     /* stdout, stderr */
	struct buf last_errors; /* the end of stderr */
};

#define auto_job __attribute__((cleanup(job_release)))

void job_release(struct job *job);

/* Read the command and the flags of JOB_FLAGS, before anything has been started. */
int job_prepare(struct job *job, struct invocation *inv, int64_t default_timeout_s, struct abx_error *err);

/* Run the command to its end.  Returns the status for abx to exit with, or -1. */
int job_run(struct job *job, struct abx_error *err);

/* The status for abx to exit with: one that does not fit in a byte never passes for success. */
int job_exit_status(int64_t exit_code);

/* Start it and leave it; job->pid names it. */
int job_detach(struct job *job, struct abx_error *err);

/* Print the output of a command that was started before. */
int job_replay(struct job *job, const char *pid, struct abx_error *err);

/* Kill the command if it may still run.  A failure is a notice, and -1. */
int job_kill(struct job *job);

/* stdout, stderr and truncated if it collects; exit_code and execution_time if it has ended. */
json_object *job_result(struct job *job);

/* Whether a command may have outlived this failure, so that attaching again is worth a try. */
bool job_can_reattach(const struct connection *connection, const struct abx_error *err);

/* "/processes/PID" and then rest, newly allocated. */
char *job_route(const char *pid, const char *rest);
