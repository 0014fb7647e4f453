/* Where the server of a plugin of the kind rest is: as the user says, as derived from the options, or as written. */
#pragma once

#include "epp/js.h"

/* key is "base_url" or "domain", and handshake the params of initialize.  *ret_value is NULL if nothing gives one. */
int endpoint_find(json_object *handshake, const char *key, char **ret_value, struct abx_error *err);
