/*
 * Commands, processes and files for a backend that can only run a program and relay its lines of text.  The provider
 * supplies a driver, and scripts in the sandbox do the rest: exact bytes, stdin, users, timeouts that kill the whole
 * tree, atomic uploads, stat and listing.  They need /bin/sh, /proc, and GNU's or BusyBox's tools.
 */
#pragma once

#include "plugins/cloud/cloud.h"

#define SHELL_NO_DEADLINE INT64_MAX

/* A program to run, once, as the sandbox's default user and in its default folder.  It reads no stdin. */
struct shell_job {
	const char *const *argv;
	json_object *env;      /* on top of the sandbox's */
	bool is_brief;         /* it ends by itself and says little, all on stdout, so it need not be streamed */
	struct epp_call *call; /* may be NULL */
};

/* Append copies of a NULL-ended list. */
void shell_add_words(struct strv *argv, const char *const *words);

/* The job as one command for a shell. */
char *shell_line(const struct shell_job *job);

enum shell_event { SHELL_FAILED = -1, SHELL_OUTPUT, SHELL_ENDED, SHELL_LATE };

struct shell;

struct shell_driver {
	/* Returns what the next two get.  The job is lent only for this call; the shell, until release. */
	void *(*start)(const struct shell *shell, const struct shell_job *job, struct abx_error *err);
	/*
	 * Append what has come, with its line ends, to text[EPP_OUT] and text[EPP_ERR].  It is ASCII, in short lines
	 * that may be cut anywhere.  The exit code is in the text too.  The deadline is in monotonic_ms().
	 */
	enum shell_event (*next)(void *process, int64_t deadline_ms, struct buf text[2], struct abx_error *err);
	/* Hangs up.  Whatever still runs must run on. */
	void (*release)(void *process);
	bool stores_output; /* the backend never slows a command for its reader, so the script must */

	/* Paths are absolute.  put makes a new file in a folder that exists; get opens a regular file. */
	int (*put)(const struct shell *shell, const char *path, struct js_bytes content, struct epp_call *call,
	    struct abx_error *err);
	struct cloud_stream *(*get)(
	    const struct shell *shell, const char *path, struct epp_call *call, struct abx_error *err);

	bool never_lingers; /* a job's connection is never used again, so its end is not worth a wait */
};

/* One sandbox, for one call.  Embed it in a struct of your own, and find that with container_of. */
struct shell {
	const struct shell_driver *driver;
	const char *sandbox_id;
};

/* Rows of a provider's table; fn finds the sandbox and calls shell_serve. */
/* clang-format off */
#define SHELL_METHODS(fn) \
	{ "exec.pipe", .run = (fn) }, { "process.list", .run = (fn) }, { "process.signal", .run = (fn) }, \
	{ "process.kill", .run = (fn) }, { "process.feed", .run = (fn) }, \
	{ "files.download", .run = (fn) }, { "files.upload", .run = (fn) }, { "files.pack", .run = (fn) }, \
	{ "files.unpack", .run = (fn) }, { "files.walk", .run = (fn) }, { "files.stat", .run = (fn) }, \
	{ "files.mkdir", .run = (fn) }, { "files.move", .run = (fn) }, { "files.remove", .run = (fn) }
/* clang-format on */

typedef int shell_method_fn(const struct shell *shell, struct epp_call *call, struct abx_error *err);

/* Run call->method. */
shell_method_fn shell_serve;

/* Whether an error came from inside the sandbox.  After any other, ask the control plane if it is gone or paused. */
bool shell_reached(const struct abx_error *err);
