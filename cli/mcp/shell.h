/* A model's command line as a job, and its output as text for the model. */
#pragma once

#include "cli/job.h"
#include "cli/mcp/excerpt.h"
#include "cli/mcp/tools.h"

#define ENV_PARAMETER PARAMETER("env", "object", "Environment variables to add")
#define SHELL_PARAMETERS \
	PARAMETER( \
	    "command", "string", "A command line or script for bash, or sh if there is no bash", .required = true), \
	    PARAMETER("cwd", "string", "The working directory (default: the sandbox's)"), ENV_PARAMETER

/* Make the job's request from SHELL_PARAMETERS and timeout.  The request shares no JSON with the arguments. */
int shell_prepare(struct job *job, json_object *arguments, int64_t default_timeout_s, struct abx_error *err);

/* What a program has written. */
struct transcript {
	struct excerpt streams[2];
};

#define TRANSCRIPT(max) ((struct transcript){ { { .limit = (max) }, { .limit = (max) } } })
#define auto_transcript __attribute__((cleanup(transcript_release)))

void transcript_release(struct transcript *transcript);
job_sink_fn transcript_add;

/* Move stdout and then stderr to the end of text. */
void transcript_drain(struct transcript *transcript, bool more_may_come, struct buf *text);

/* Append the exit code if there is one, and whether the provider lost output. */
void shell_describe_end(const struct job *job, struct buf *text);
void shell_describe_exit(int64_t exit_code, struct buf *text);
