/* A body with Content-Encoding: gzip, in constant memory. */
#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include "cli/e2b/inlet.h"

/* Starts zeroed. */
struct gunzip {
	struct inlet packed;
	z_stream stream;
	uint8_t *block;
	bool whole; /* it has stopped at the end of a member */
};

#define auto_gunzip __attribute__((cleanup(gunzip_release)))

/* The unpacked bytes.  Input that stops short or fails its checksum is an error, never an end. */
struct inlet gunzip_open(struct gunzip *gunzip, struct inlet packed);
void gunzip_release(struct gunzip *gunzip);
