/*
 * What the gateway remembers of a sandbox beyond what the engine knows.  It is made on first use, and forgotten when
 * the sandbox is seen to be gone or has been left alone for longer than one can live.
 */
#pragma once

#include <bsd/sys/queue.h>

#include "cli/connection.h"
#include "cli/e2b/token.h"

struct memo {
	struct connection engine; /* aimed at this sandbox */
	struct token token;
	json_object *facts;     /* about its users, as paths.c learns them */
	json_object *processes; /* by pid: config, tag, the engine's id and the last event that was sent */
	json_object *contexts;  /* by id: cwd and runs */
	LIST_HEAD(, terminal) terminals;
	LIST_HEAD(, watcher) watchers;

	TAILQ_ENTRY(memo) entry;
	int64_t used_ms;
	unsigned references;
	bool forgotten;
};

#define auto_memo __attribute__((cleanup(memo_release)))

struct memo *memo_get(const char *sandbox_id);
struct memo *memo_ref(struct memo *memo);
void memo_release(struct memo **slot);
void memo_forget(struct memo *memo);

/* The most recently used one that fits, or NULL. */
struct memo *memo_find(bool (*fits)(const struct memo *memo, const void *arg), const void *arg);
