/* The frames of a Connect stream, as E2B's envd speaks it: a byte of flags, a big-endian length, and a message. */
#pragma once

#include "epp/buf.h"

#define ENVELOPE_HEAD 5
#define ENVELOPE_MAX (16 * MIB)
#define ENVELOPE_TYPE "application/connect+json"

enum envelope_kind { ENVELOPE_MESSAGE = 0, ENVELOPE_END = 2 };

/* Append a head, after which the caller appends len bytes. */
void envelope_add_head(struct buf *out, enum envelope_kind kind, size_t len);

/* Read ENVELOPE_HEAD bytes.  False for a message that is compressed or too long. */
bool envelope_read_head(const char *head, enum envelope_kind *ret_kind, size_t *ret_len);
