/* The params of sandbox.create, with what a checkpoint's notes (notes.h) add to them. */
#pragma once

#include "epp/plugin.h"

struct wish {
	char name[25];                     /* a new one: by it, a sandbox whose answer was lost is found */
	const char *template, *checkpoint; /* at most one; "base" is neither */
	const char *gpu;
	int64_t timeout_s, cpu, memory_mib, disk_mib; /* a size is 0 unless it is asked for */
	bool was_offline;                             /* the checkpoint's sandbox had no network, so neither has this */
	json_object *metadata;
	json_object *envs, *notes; /* owned; envs has the notes' "envs" beneath the request's */
};

#define WISH_NAME_PREFIX "abx-"
#define auto_wish __attribute__((cleanup(wish_release)))

int wish_read(struct wish *wish, json_object *params, struct abx_error *err);
void wish_release(struct wish *wish);
