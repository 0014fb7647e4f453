/* One run of code in a Jupyter kernel, and how what the kernel says of it becomes the answer to code.run. */
#pragma once

#include "epp/plugin.h"

struct cell {
	struct epp_call *call; /* its result starts as a success */
	struct js_bytes code;
	const char *language;
	const char *context_id; /* NULL for the language's default context */
	json_object *envs;
	int64_t timeout_s, deadline_ms;
	bool is_rich; /* the caller wants the value's forms and the exception as files, if the backend can */
	bool interrupt_on_cancel;
};

/* Pass on the "text" of an event whose "type" is stdout or stderr.  Other events are left alone. */
int cell_take_output(const struct cell *cell, json_object *event, struct abx_error *err);

/* The last expression's value, cut to the limit. */
void cell_keep_value(const struct cell *cell, struct js_bytes text);

/* The text of error.json. */
void cell_describe_exception(const char *name, const char *value, const char *traceback, struct buf *json);

/* Write it to stderr, and set the exit code.  Any of the three may be NULL. */
int cell_report_exception(
    const struct cell *cell, const char *name, const char *value, const char *traceback, struct abx_error *err);

/* Whether a failure is the cell's own timeout, which err then says. */
bool cell_timed_out(const struct cell *cell, struct abx_error *err);
