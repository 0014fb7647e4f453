/*
 * Inside the shell layer: a script in the sandbox, whose bytes come as lines of base64 after a line "#begin".
 * The lines "#status N", any text, and "#end" are its verdict.  After "#wait PID", a stream waits for its reader.
 */
#pragma once

#include "plugins/cloud/shell.h"

#define SHELL_SCRIPT_DATA_MAX (64 * KIB) /* as base64 it fits in one argument, beside the script */

struct shell_script {
	const struct shell *shell;
	void *process;
	struct buf text[2];
	bool begun[2];
	struct buf bytes[2]; /* decoded; the reader takes them */
	int64_t sleeper[2];  /* that PID, or 0 */
	int64_t status;      /* -1 before the verdict */
	bool has_verdict;    /* whole */
	struct buf said;     /* the verdict's text, or else the last stray line */
};

#define auto_shell_script __attribute__((cleanup(shell_script_release)))

int shell_script_start(
    struct shell_script *script, const struct shell *shell, const struct shell_job *job, struct abx_error *err);
enum shell_event shell_script_next(struct shell_script *script, int64_t deadline_ms, struct abx_error *err);

/* Give the backend a moment to end by itself, which keeps its connection. */
void shell_script_linger(struct shell_script *script);
void shell_script_release(struct shell_script *script);

/* A script that does one thing and ends. */
struct shell_errand {
	const char *text;
	const char *const *args;
	struct js_bytes data; /* as base64 in ABX_DATA, unless it is NULL */
	struct epp_call *call;
	enum abx_code failure;
	struct buf *output; /* gets its stdout; may be NULL */
	/* Optional.  Takes what it can from the front of output, whenever that has grown. */
	int (*drain)(const struct shell_errand *errand, struct abx_error *err);
	bool is_long;    /* the opposite of a job's is_brief */
	bool opens_call; /* with its first output */
};

/* Returns its exit code.  If that is not 0, err holds its stderr under the code failure. */
int shell_script_run(const struct shell *shell, const struct shell_errand *errand, struct abx_error *err);
