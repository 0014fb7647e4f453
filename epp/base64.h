/* Base64, appended to a buffer. */
#pragma once

#include "epp/buf.h"

void base64_add(struct buf *out, const void *bytes, size_t len);

/* The URL alphabet, without padding. */
void base64url_add(struct buf *out, const void *bytes, size_t len);

/* Padding is optional.  False if text is not in the alphabet. */
bool base64_parse(struct buf *out, const char *text, size_t len);
bool base64url_parse(struct buf *out, const char *text, size_t len);
