/* Another program's words, made fit for a client or the log. */
#pragma once

#include "epp/js.h"

/* A printable copy of text, in which each string of the array secrets is replaced by ***. */
char *redact(json_object *secrets, const char *text, size_t len);

/* A copy of value in which the secrets in all strings and keys are replaced, and nothing else. */
json_object *redact_json(json_object *secrets, json_object *value);
