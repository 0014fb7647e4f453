/* The text of a .env file, in the dialect of python-dotenv.  Nothing is expanded. */
#pragma once

#include "epp/js.h"

/* One NAME=value.  Start with { .end = text }. */
struct dotenv_entry {
	struct buf name, value;
	const char *fault; /* why the value is unusable, or NULL */
	size_t line;
	const char *start, *value_start, *value_end, *end; /* start and end are those of whole lines */
};

#define auto_dotenv_entry __attribute__((cleanup(dotenv_entry_release)))

void dotenv_entry_release(struct dotenv_entry *entry);

/* Move on to the next entry.  Comments and names without a value are passed over. */
bool dotenv_next(struct dotenv_entry *entry);

/* Whether other readers would put a variable's value into this text. */
bool dotenv_has_reference(const char *value);

/*
 * Fill out with text, with the members of changes set, or removed if they are null, and with all else kept.  False
 * if that would not read as meant: an unclosed quote may reach over the changed lines.
 */
bool dotenv_edit(struct buf *out, const char *text, json_object *changes, const char *line_end);
