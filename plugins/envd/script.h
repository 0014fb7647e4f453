/* A script that envd runs with /bin/sh, and the events of its process. */
#pragma once

#include "plugins/envd/connect.h"

struct script {
	const char *text;
	const char *const *args;
	json_object *envs; /* on top of the sandbox's */
	const char *cwd, *user, *tag;
	bool keeps_stdin;
	json_object *terminal; /* its {cols, rows}, if there is to be one */
	struct epp_call *call;
};

struct script_process {
	struct connect_stream stream;
	int64_t pid;
	enum epp_channel channel; /* after SCRIPT_OUTPUT, with the bytes in output */
	struct buf output;
	int64_t exit_code; /* after SCRIPT_ENDED */
};

#define auto_script __attribute__((cleanup(script_release)))

enum script_event { SCRIPT_FAILED = -1, SCRIPT_OUTPUT, SCRIPT_IDLE, SCRIPT_ENDED, SCRIPT_LATE };

int script_start(
    struct script_process *process, const struct envd *envd, const struct script *script, struct abx_error *err);
enum script_event script_next(struct script_process *process, int64_t deadline_ms, struct abx_error *err);

/* Hangs up; the process runs on. */
void script_release(struct script_process *process);

/*
 * Follow a script to its end, and give its stdout to the sink, which may be NULL.  Returns its exit code.  If that is
 * not 0, err holds its stderr under the code failure.
 */
typedef int script_sink_fn(const void *bytes, size_t len, void *arg, struct abx_error *err);
int script_run(const struct envd *envd, const struct script *script, script_sink_fn *sink, void *arg,
    enum abx_code failure, struct abx_error *err);
