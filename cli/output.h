/* What abx itself says, as text or as JSON.  All text is made safe for a terminal here. */
#pragma once

#include "epp/js.h"

extern struct output {
	bool json, quiet, verbose;
} output;

void output_json(json_object *value);

/* One line on stdout. */
void output_line(const char *format, ...) printf_like(1);

/* A confirmation, which --quiet hides.  In JSON it also has the members of extra, which may be NULL. */
void output_success(json_object *extra, const char *format, ...) printf_like(2);

/* One object, and an array of objects with the same keys.  As text, keys are titles. */
void output_record(json_object *record);
void output_table(json_object *rows);
void output_table_or(json_object *rows, const char *if_empty); /* which is for text only, and may be NULL */

/* A cell for a count of bytes, or for null: 1.5G as text. */
json_object *output_size(json_object *bytes);

/* A line on stderr, in every mode. */
void output_notice(const char *format, ...) printf_like(1);
void output_error(const struct abx_error *err, bool with_code, json_object *extra);

/* A record on stderr, unless the output is JSON. */
void output_facts(json_object *facts);

/* Ask on stderr.  ABX_TRUST for a no, or if nobody can be asked. */
int output_confirm(const char *question, struct abx_error *err);
bool output_can_ask(void);

/* A byte count on stderr, if that is a terminal and the work takes long enough. */
struct progress {
	const char *verb, *name;
	int64_t bytes, next_ms;
	bool shown;
};

void progress_add(struct progress *progress, size_t bytes);
void progress_clear(struct progress *progress);
