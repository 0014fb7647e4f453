#include "epp/redact.h"

#include <ctype.h>

#include "epp/text.h"

#define SECRET_MIN 4 /* masking shorter values would only garble the text */

static void
hide(bool *hidden, const char *text, size_t len, const char *secret, size_t secret_len)
{
	for (const char *at = text;
	     secret_len >= SECRET_MIN && (at = memmem(at, text + len - at, secret, secret_len)) != NULL; at++)
		memset(hidden + (at - text), true, secret_len);
}

/* How much of the start of a secret no language would escape. */
static size_t
plain_length(const char *secret)
{
	size_t len = 0;

	while (secret[len] >= ' ' && secret[len] < 0x7f && strchr("\"'\\", secret[len]) == NULL)
		len++;
	return len;
}

/* Append what the escape at text stands for, as JSON and most languages write it, and return its length. */
static size_t
unescape(struct buf *out, const char *text, size_t len)
{
	bool is_code = len >= 6 && text[1] == 'u';
	bool is_pair =
	    is_code && len >= 12 && tolower((unsigned char)text[2]) == 'd' && strchr("89abAB", text[3]) != NULL;
	size_t size = is_pair ? 12 : is_code ? 6 : min_size(len, 2);
	auto_free char *quoted = xformat("[\"%.*s\"]", (int)size, text);
	struct abx_error unknown;
	auto_json json_object *parsed = js_parse_container(quoted, strlen(quoted), &unknown);

	if (parsed == NULL) {
		buf_add(out, text + (len > 1), 1);
		return min_size(len, 2);
	}
	buf_add(out, js_as_bytes(js_at(parsed, 0)).data, js_as_bytes(js_at(parsed, 0)).len);
	return size;
}

/* A plugin is sent its secrets in JSON, and may print them that way. */
static void
hide_escaped(bool *hidden, json_object *secrets, const char *text, size_t len)
{
	auto_buf struct buf meant = { 0 };
	auto_free size_t *sources = xalloc((len + 1) * sizeof(*sources));

	for (size_t at = 0; at < len;) {
		size_t start = at, done = meant.len;

		if (text[at] == '\\')
			at += unescape(&meant, text + at, len - at);
		else
			buf_add(&meant, text + at++, 1);
		while (done < meant.len)
			sources[done++] = start;
	}
	sources[meant.len] = len;

	auto_free bool *found = xalloc(meant.len * sizeof(bool));
	js_foreach (secret, secrets)
		hide(found, meant.data, meant.len, js_as_text(secret), strlen(js_as_text(secret)));
	for (size_t i = 0; i < meant.len; i++)
		if (found[i])
			memset(hidden + sources[i], true, sources[i + 1] - sources[i]);
}

/* Hidden bytes are marked first and replaced last, so that secrets which overlap all vanish. */
static void
mask(struct buf *out, json_object *secrets, const char *text, size_t len)
{
	auto_free bool *hidden = xalloc(len * sizeof(bool));
	bool needs_escapes = false;

	js_foreach (item, secrets) {
		const char *secret = js_as_text(item);

		hide(hidden, text, len, secret, strlen(secret));
		needs_escapes |= secret[plain_length(secret)] != '\0';
		/* In whatever style it is quoted, the stretches between the escapes stay as they are. */
		for (size_t at = 0, end = strlen(secret), part; at < end; at += part + 1)
			if ((part = plain_length(secret + at)) < end)
				hide(hidden, text, len, secret + at, part);
	}
	if (needs_escapes && len > 0 && memchr(text, '\\', len) != NULL)
		hide_escaped(hidden, secrets, text, len);
	for (size_t i = 0; i < len; i++) {
		if (!hidden[i])
			buf_add(out, text + i, 1);
		else if (i == 0 || !hidden[i - 1])
			buf_add_text(out, "***");
	}
}

char *
redact(json_object *secrets, const char *text, size_t len)
{
	auto_buf struct buf masked = { 0 };
	struct buf out = { 0 };

	/* Twice: a secret may hold a line break, and dropping an escape may join the halves of one. */
	mask(&masked, secrets, text, len);
	auto_free char *printable = text_printable(masked.data, masked.len);
	mask(&out, secrets, printable, strlen(printable));
	return buf_take(&out);
}

json_object *
redact_json(json_object *secrets, json_object *value)
{
	auto_buf struct buf masked = { 0 };
	json_object *copy;

	if (js_count(secrets) == 0)
		return js_ref(value);
	switch (js_type(value)) {
	case json_type_string:
		mask(&masked, secrets, js_as_string(value), js_as_bytes(value).len);
		return js_string_len(buf_text(&masked), masked.len);
	case json_type_array:
		copy = js_array();
		js_foreach (item, value)
			js_append(copy, redact_json(secrets, item));
		return copy;
	case json_type_object:
		copy = js_object();
		js_foreach_member (member, value) {
			masked.len = 0;
			mask(&masked, secrets, member.key, strlen(member.key));
			js_set(copy, JS_OWN(buf_text(&masked), redact_json(secrets, member.value)));
		}
		return copy;
	default:
		return js_ref(value);
	}
}
