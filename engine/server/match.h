/* What a server asks of a request before it acts: who sent it, and which route it is for. */
#pragma once

#include "engine/server/http.h"

/* A loopback Host and no Origin, which keeps web pages out. */
bool match_local_client(const struct http *http);

/* In constant time.  given may be NULL. */
bool match_secret(const char *given, const char *secret);

/* With segments, also store each ":name" of the pattern there, as null if it is not UTF-8. */
bool match_path(const char *pattern, const char *path, json_object *segments);
