/* Bytes that are pulled, piece by piece. */
#pragma once

#include "epp/error.h"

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
