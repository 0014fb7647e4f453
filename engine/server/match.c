#include "engine/server/match.h"

#include <nettle/memops.h>

static bool
host_is_loopback(const char *host)
{
	for (const char *const *name = JS_CHOICES("127.0.0.1", "localhost", "[::1]"); *name != NULL; name++) {
		if (!has_prefix(host, *name))
			continue;

		const char *rest = host + strlen(*name);
		return rest[0] == '\0' ||
		    (rest[0] == ':' && rest[1] != '\0' && rest[1 + strspn(rest + 1, "0123456789")] == '\0');
	}
	return false;
}

bool
match_local_client(const struct http *http)
{
	const char *host = http_header(http, "Host");

	return host != NULL && host_is_loopback(host) && http_header(http, "Origin") == NULL;
}

bool
match_secret(const char *given, const char *secret)
{
	return given != NULL && strlen(given) == strlen(secret) && memeql_sec(given, secret, strlen(secret));
}

bool
match_path(const char *pattern, const char *path, json_object *segments)
{
	while (*pattern != '\0') {
		if (*pattern != ':') {
			if (*pattern++ != *path++)
				return false;
			continue;
		}

		size_t name_len = strcspn(++pattern, "/"), len = strcspn(path, "/");
		if (len == 0)
			return false;
		if (segments != NULL) {
			auto_free char *name = xcheck(strndup(pattern, name_len));

			js_set(segments, JS_OWN(name, http_decode(path, len)));
		}
		pattern += name_len;
		path += len;
	}
	return *path == '\0';
}
