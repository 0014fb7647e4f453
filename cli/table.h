/* Lists on stdout: JSON, or columns that line up on a terminal. */
#pragma once

#include "epp/js.h"

/* Objects with the same keys, which are the titles.  if_empty, which may be NULL, is said in place of no text. */
void table_print(json_object *rows, const char *if_empty);

struct column {
	const char *title, *member;
	bool is_size; /* a count of bytes, which is 1.5G as text */
};

#define COLUMN(title, member) \
	{ \
		title, member, false \
	}
#define SIZE_COLUMN(title, member) \
	{ \
		title, member, true \
	}
#define COLUMNS(...) ((const struct column[]){ __VA_ARGS__, { 0 } })

/* The same, of some members of the engine's records. */
void table_print_columns(json_object *records, const struct column *columns, const char *if_empty);
