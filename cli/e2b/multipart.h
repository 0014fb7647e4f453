/* Reading multipart/form-data in constant memory. */
#pragma once

#include "cli/e2b/inlet.h"
#include "epp/buf.h"

/* Starts zeroed. */
struct multipart {
	char *name, *filename; /* of the current part; either may be NULL */

	struct inlet body;
	struct buf delimiter, pending;
	size_t used;
	bool in_part;
};

#define auto_multipart __attribute__((cleanup(multipart_release)))

int multipart_open(struct multipart *multipart, const char *content_type, struct inlet body, struct abx_error *err);
void multipart_release(struct multipart *multipart);

/* Skip to the next part: 1, or 0 after the last. */
int multipart_next(struct multipart *multipart, struct abx_error *err);

/* The current part's bytes.  A body that stops inside them is an error, never an end. */
struct inlet multipart_content(struct multipart *multipart);
