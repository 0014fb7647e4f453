/* Between a command's names for things and the service's. */
#pragma once

#include "plugins/cloud/cloud.h"

enum field_kind {
	FIELD_PLAIN,
	FIELD_OBJECT,
	FIELD_LIST, /* of objects */

	FIELD_SEGMENT,
	FIELD_QUERY,
	FIELD_LIFETIME, /* sent even if it is not given: the service's own default is 15 s */
	FIELD_LOCAL,    /* for the handler alone */

	FIELD_NULLABLE, /* null if the answer has none, or "" */
	FIELD_ECHO,     /* from the input */
	FIELD_DONE,     /* true */
};

/* A list ends at a NULL name. */
struct field {
	const char *name, *wire;
	enum field_kind kind;
	const struct field *members;
};

/* Where an input's values go. */
struct placement {
	const char *segment; /* lent from the input */
	json_object *query, *body;
	struct cloud_pair *pairs; /* of the query, in the order of their names */
};

#define auto_placement __attribute__((cleanup(fields_release)))

/* The engine has checked input against its schema.  Without has_body, body is NULL. */
int fields_place(
    struct placement *placement, const struct field *fields, json_object *input, bool has_body, struct abx_error *err);
void fields_release(struct placement *placement);

/* What these fields name of an answer. */
json_object *fields_pick(const struct field *fields, json_object *answer, json_object *input);
