/* Finding the engine, and starting it when none runs.  Any thread may call these. */
#pragma once

#include "engine/discovery.h"

/* The engine that was last found, or else the one that runs, or else a new one. */
int launch_engine(struct engine_record *ret_record, struct abx_error *err);

/* Have the next launch_engine look afresh. */
void launch_forget(void);

/* The engine's program, newly allocated. */
char *launch_program(void);
