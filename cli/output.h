/* What abx itself says, as text or as JSON.  All text is made safe for a terminal here. */
#pragma once

#include <stdio.h>

#include "epp/js.h"

extern struct output {
	bool json, quiet, verbose;
} output;

void output_json(json_object *value);

/* One line on stdout. */
void output_line(const char *format, ...) printf_like(1);

/* A confirmation, which --quiet hides.  In JSON it also has the members of extra, which may be NULL. */
void output_success(json_object *extra, const char *format, ...) printf_like(2);

/* One object.  As text, its keys are titles. */
void output_record(json_object *record);

/* A value as one line of text, in which null is nothing; newly allocated. */
char *output_cell(json_object *value);

/* A line on stderr, in every mode. */
void output_notice(const char *format, ...) printf_like(1);
void output_error(const struct abx_error *err, bool with_code, json_object *extra);

/* A record on stderr, unless the output is JSON. */
void output_facts(json_object *facts);

/* Ask on stderr.  ABX_TRUST for a no, or if nobody can be asked. */
int output_confirm(const char *question, struct abx_error *err);
bool output_can_ask(void);
