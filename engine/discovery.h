/* How one engine per home comes to be, and how clients find it: engine.lock and engine.json. */
#pragma once

#include "epp/js.h"

#define ENGINE_PROTOCOL "abx-engine/1"
#define ENGINE_HOST "127.0.0.1"

struct engine_record {
	pid_t pid;
	int port;
	char token[128];
};

/* The answer to /v1/health of the engine that engine.json names, or NULL if there is none or it is silent for 3 s. */
json_object *discovery_find(struct engine_record *ret_record);

/* A blocking socket to that engine, whose reads and writes give up after timeout_s (0 for never); or -1. */
int discovery_connect(const struct engine_record *record, int timeout_s);

/* Take the lock: 1 if this process is now the engine, 0 if the one in *ret_other is.  With evict, that one is stopped.
 */
int discovery_claim(bool evict, struct engine_record *ret_other, struct abx_error *err);
int discovery_publish(const struct engine_record *record, struct abx_error *err);

/* Remove both files and let go of the lock. */
void discovery_withdraw(void);
