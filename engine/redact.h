/* A provider's words, made fit for a client or the log. */
#pragma once

#include "epp/js.h"

/* A printable copy of text, in which each string of the array secrets is replaced by ***. */
char *redact(json_object *secrets, const char *text, size_t len);
