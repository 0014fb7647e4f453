/* The interpreter's contexts. */
#pragma once

#include "cli/e2b/call.h"

/* The body's language by the engine's name for it. */
int contexts_read_language(struct call *call, const char **ret_language, struct abx_error *err);

/* Count a run in that context, and return its number. */
int64_t contexts_count_run(struct memo *memo, const char *id);
