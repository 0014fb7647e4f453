#include "plugins/rest/endpoint.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

enum filling { FILL_FAILED = -1, FILL_INCOMPLETE, FILL_BY_DEFAULTS, FILL_BY_USER };

static bool
is_default(json_object *manifest, const char *option, json_object *value)
{
	json_object *field = js_get(js_get(js_get(manifest, "config"), "fields"), option);

	return js_has(field, "default") && streq(js_as_text(js_get(field, "default")), js_as_text(value));
}

/* Only a placeholder at the very start may hold a URL.  Anywhere else, a "/" or an "@" would lead to another host. */
static enum filling
fill(struct buf *out, const char *pattern, json_object *handshake, struct abx_error *err)
{
	enum filling filling = strchr(pattern, '{') != NULL ? FILL_BY_DEFAULTS : FILL_BY_USER;

	for (const char *open, *close; (open = strchr(pattern, '{')) != NULL && (close = strchr(open, '}')) != NULL;
	     pattern = close + 1) {
		auto_free char *option = xcheck(strndup(open + 1, close - open - 1));
		json_object *value = js_get(js_get(handshake, "config"), option);
		const char *text = js_as_text(value);

		if (value == NULL)
			return FILL_INCOMPLETE;
		buf_add(out, pattern, open - pattern);
		if (out->len > 0 && text[strspn(text, NAME_CHARACTERS)] != '\0')
			return error_set(err, ABX_CONFIG,
			    "\"%s\" is part of an address, so it may hold only letters, digits and \"-_.\"", option);
		buf_add_text(out, text);
		if (!is_default(js_get(handshake, "manifest"), option, value))
			filling = FILL_BY_USER;
	}
	buf_add_text(out, pattern);
	return filling;
}

int
endpoint_find(json_object *handshake, const char *key, char **ret_value, struct abx_error *err)
{
	json_object *endpoint = js_get(js_get(handshake, "manifest"), "endpoint");
	auto_free char *core_key = xformat("sandbox_%s", key);
	const char *inherited = js_as_string(js_get(js_get(handshake, "core"), core_key));
	const char *pattern = js_as_string(js_get(js_get(endpoint, "derive"), core_key));
	const char *written = js_as_string(js_get(endpoint, key));
	auto_buf struct buf derived = { 0 };
	enum filling filling =
	    inherited == NULL && pattern != NULL ? fill(&derived, pattern, handshake, err) : FILL_INCOMPLETE;

	if (filling == FILL_FAILED)
		return -1;
	if (filling == FILL_BY_USER || (filling == FILL_BY_DEFAULTS && !is_set(written)))
		*ret_value = buf_take(&derived);
	else
		*ret_value = xstrdup(inherited ?: is_set(written) ? written : NULL);
	return 0;
}
