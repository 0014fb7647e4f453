/* A provider's operating-system process: started clean, reaped always, and never outliving the engine. */
#pragma once

#include "engine/server/loop.h"
#include "engine/store/catalog.h"

struct process {
	pid_t pid;
	int input, output; /* its stdin and stdout: non-blocking, and the caller's to use */

	LIST_ENTRY(process) entry;
	int errors, tripwire[2];
	struct buf error_tail;
	struct watch errors_readable, errors_rest;
	void (*exited)(const char *how, void *arg);
	void *arg;
};

void process_init(void);

/*
 * Run the plugin's command, with environment added to the scrubbed one.  exited runs once the process is
 * reaped and its group killed, with words such as "exited with status 3"; the process is freed after it.
 */
struct process *process_start(const struct plugin *plugin, json_object *environment,
    void (*exited)(const char *how, void *arg), void *arg, struct abx_error *err);

void process_signal_group(const struct process *process, int signal);

/* The last that it wrote to stderr, as it is. */
const struct buf *process_error_tail(struct process *process);

/* The resident bytes of any process; 0 if it has gone. */
size_t process_memory(pid_t pid);

/* Call fn, from the loop, once no process is left. */
void process_when_none(watch_fn *fn);

/* The program that runs a plugin with no command of its own, given its folder; NULL for the kind exec. */
char *process_host(const struct plugin *plugin);

char *process_data_dir(const struct plugin *plugin);
