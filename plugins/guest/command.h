/*
 * The commands that the guest has started.  It owns their pipes, so a command outlives every link: an attached
 * reader slows it down, and without one its output fills a backlog that forgets the oldest bytes.
 */
#pragma once

#include <bsd/sys/queue.h>

#include "plugins/guest/backlog.h"
#include "plugins/guest/job.h"
#include "plugins/guest/poller.h"

struct reader;

struct output {
	struct watcher pipe;
	struct command *command;
	struct backlog backlog;
	size_t unread; /* once the command has exited: what it left in the pipe */
};

struct command {
	TAILQ_ENTRY(command) entry;
	enum {
		COMMAND_STARTING,
		COMMAND_RUNNING,
		COMMAND_EXITED,
		COMMAND_ENDED
	} state; /* ended: its output is all in */
	pid_t pid, reaper;
	char *line;
	char *key; /* the caller's own name for it, by which to attach if the pid never arrived; or NULL */
	int input; /* its stdin, or -1 */
	struct output outputs[2];
	LIST_HEAD(, reader) readers;
	struct watcher report, timer;

	int64_t timeout_s, oom_kills;
	bool on_terminal, timed_out, was_read;
	int exit_code;
	json_object *answer; /* once it has ended */
};

TAILQ_HEAD(command_list, command);
extern struct command_list commands; /* newest first */

/* "exec.pipe" and "pty.pipe" */
job_fn command_exec, command_open_terminal;

/* Close a terminal, as when a line drops.  It happens by itself when the last reader leaves. */
void command_hang_up(struct command *command);

/* A process has ended, with this wait status. */
void command_child_exited(pid_t pid, int status);

struct command *command_find(int64_t pid);
struct command *command_find_by_key(const char *key);

/* Read as much output as the slowest reader now allows. */
void command_regulate(struct command *command);

/* If this grew while something ran and failed, the note goes on its stderr. */
int64_t command_count_oom_kills(void);
#define COMMAND_OOM_NOTE "abx: a process was killed: the sandbox is out of memory\n"
