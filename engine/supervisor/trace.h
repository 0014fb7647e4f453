/* The EPP messages that one client's requests cause, redacted and kept until it reads them. */
#pragma once

#include "epp/js.h"

/* The loop_cause for requests that name this trace; 0 for NULL. */
int trace_open(const char *name, uint64_t *ret_cause, struct abx_error *err);

/* False while there is no trace, so that callers can spare the work. */
bool trace_any(void);

/* The trace of loop_cause hears only of the accounts that its requests used.  An account is known by its secrets. */
void trace_admit(json_object *secrets);

/* Note a message, or text that is none, for loop_cause.  direction is '>' towards the provider and '<' from it. */
void trace_message(json_object *secrets, pid_t pid, char direction, json_object *message);

/* {lines, dropped} since the last time. */
json_object *trace_read(const char *name);
