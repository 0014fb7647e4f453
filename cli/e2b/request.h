/* Reading the small parts of a request. */
#pragma once

#include "epp/js.h"

/* A body of JSON, which is {} if it is empty; or exactly one envelope around that. */
json_object *request_message(const char *bytes, size_t len, bool enveloped, struct abx_error *err);

/* The name in Basic credentials, newly allocated.  It stays NULL without them. */
int request_user(const char *authorization, char **ret_user, struct abx_error *err);
