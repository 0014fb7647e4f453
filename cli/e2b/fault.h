/* abx's errors in E2B's terms. */
#pragma once

#include "epp/js.h"

/* With the suggestion, newly allocated. */
char *fault_message(const struct abx_error *err);
int fault_status(const struct abx_error *err);

/* A Connect error, and the status that a unary call gives it. */
json_object *fault_connect(const struct abx_error *err, const char *message, int *ret_status);

/* What E2B's proxy says of a sandbox that does not run. */
json_object *fault_gone(const char *message);
