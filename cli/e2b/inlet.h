/* Bytes that are pulled, piece by piece. */
#pragma once

#include "cli/http.h"

struct inlet {
	/* Lends the next piece until the next call; 0 is the end. */
	ssize_t (*read)(void *arg, const void **ret_bytes, struct abx_error *err);
	void *arg;
};

static inline ssize_t
inlet_read(struct inlet inlet, const void **ret_bytes, struct abx_error *err)
{
	return inlet.read(inlet.arg, ret_bytes, err);
}

/* Write all that is left to the body of a request. */
static inline int
inlet_pour(struct inlet inlet, struct exchange *exchange, struct abx_error *err)
{
	const void *bytes;
	ssize_t len;

	while ((len = inlet_read(inlet, &bytes, err)) > 0)
		if (exchange_write(exchange, bytes, len, err) < 0)
			return -1;
	return (int)len;
}
