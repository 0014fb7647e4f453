/*
 * engine.log, kept under a fixed size: a line of key=value pairs for each event.  A terminal on stderr sees each
 * line too, and the journal gets its fields.  No value may be a secret, a body or a command's output.
 */
#pragma once

#include <syslog.h>

#include "epp/util.h"

/* One without text is left out, unless it is a number. */
struct log_field {
	const char *key, *text;
	bool is_number;
	int64_t number;
};

#define LOG_TEXT(name, value) ((struct log_field){ .key = (name), .text = (value) })
#define LOG_NUMBER(name, value) ((struct log_field){ .key = (name), .is_number = true, .number = (value) })

void log_open(void);

/* priority is syslog's.  Below LOG_NOTICE a line may wait a moment, so that one write carries many. */
#define log_event(priority, event, ...) \
	log_fields(priority, (const struct log_field[]){ LOG_TEXT("event", event), __VA_ARGS__, { 0 } })

void log_fields(int priority, const struct log_field *fields);

/* A warning that is only a message. */
void log_line(const char *format, ...) printf_like(1);
