#include "cli/e2b/multipart.h"

#include <strings.h>

#define BOUNDARY_MAX 70
#define HEADERS_MAX (32 * KIB)
#define DISPOSITION "\r\nContent-Disposition:"

/* Browsers and fetch write the first three; Python's clients and Go's the others. */
static const char *
read_quoted(const char *text, struct buf *value)
{
	static const char *const escapes[] = { "%22", "%0D", "%0A", "\\\"", "\\\\" };
	static const char meanings[] = "\"\r\n\"\\";

	while (*text != '\0' && *text != '"') {
		size_t i = 0;

		while (i < countof(escapes) && !has_prefix(text, escapes[i]))
			i++;
		buf_add(value, i < countof(escapes) ? &meanings[i] : text, 1);
		text += i < countof(escapes) ? strlen(escapes[i]) : 1;
	}
	return text;
}

/* Of a header such as `form-data; name="file"`, newly allocated; or NULL. */
static char *
find_parameter(const char *header, const char *key)
{
	for (const char *at = header; (at = strchr(at, ';')) != NULL;) {
		auto_buf struct buf value = { 0 };

		at += 1 + strspn(at + 1, " \t");
		size_t key_len = strcspn(at, "=;");
		bool is_wanted = key_len == strlen(key) && strncasecmp(at, key, key_len) == 0;

		at += key_len + (at[key_len] == '=');
		if (*at == '"')
			at = read_quoted(at + 1, &value);
		else
			buf_add(&value, at, strcspn(at, "; \t"));
		if (is_wanted)
			return buf_take(&value);
	}
	return NULL;
}

int
multipart_open(struct multipart *multipart, const char *content_type, struct inlet body, struct abx_error *err)
{
	auto_free char *boundary = find_parameter(content_type, "boundary");

	if (!is_set(boundary) || strlen(boundary) > BOUNDARY_MAX)
		return error_set(
		    err, ABX_BAD_VALUE, "Content-Type needs a boundary of 1 to %d characters", BOUNDARY_MAX);
	multipart->body = body;
	buf_printf(&multipart->delimiter, "\r\n--%s", boundary);
	/* What comes before the first delimiter is then like any part. */
	buf_add_text(&multipart->pending, "\r\n");
	multipart->in_part = true;
	return 0;
}

void
multipart_release(struct multipart *multipart)
{
	free(take(&multipart->name));
	free(take(&multipart->filename));
	buf_release(&multipart->delimiter);
	buf_release(&multipart->pending);
}

static char *
unread(const struct multipart *multipart, size_t *ret_len)
{
	*ret_len = multipart->pending.len - multipart->used;
	return multipart->pending.data + multipart->used;
}

static int
read_more(struct multipart *multipart, struct abx_error *err)
{
	const void *bytes;
	ssize_t len = inlet_read(multipart->body, &bytes, err);

	if (len <= 0)
		return len < 0 ? -1 : error_set(err, ABX_BAD_VALUE, "the multipart body ends before its last boundary");
	buf_drop_front(&multipart->pending, multipart->used);
	multipart->used = 0;
	buf_add(&multipart->pending, bytes, len);
	return 0;
}

static ssize_t
read_content(void *arg, const void **ret_bytes, struct abx_error *err)
{
	struct multipart *multipart = arg;
	const struct buf *delimiter = &multipart->delimiter;

	while (multipart->in_part) {
		size_t len;
		const char *bytes = *ret_bytes = unread(multipart, &len);
		const char *end = memmem(bytes, len, delimiter->data, delimiter->len);

		/* Without an end in sight, the last bytes may yet turn out to begin one. */
		len = end != NULL ? (size_t)(end - bytes) : len - min_size(len, delimiter->len - 1);
		multipart->used += len + (end != NULL ? delimiter->len : 0);
		multipart->in_part = end == NULL;
		if (len > 0)
			return (ssize_t)len;
		if (end == NULL && read_more(multipart, err) < 0)
			return -1;
	}
	return 0;
}

struct inlet
multipart_content(struct multipart *multipart)
{
	return (struct inlet){ read_content, multipart };
}

static int
read_headers(struct multipart *multipart, const char *bytes, size_t len, struct abx_error *err)
{
	auto_free char *headers = xcheck(strndup(bytes, len));
	char *disposition = strcasestr(headers, DISPOSITION);

	if (strlen(headers) != len || disposition == NULL)
		return error_set(err, ABX_BAD_VALUE, "each part of the body needs headers with a Content-Disposition");
	*strchrnul(disposition + strlen(DISPOSITION), '\r') = '\0';
	multipart->name = find_parameter(disposition, "name");
	multipart->filename = find_parameter(disposition, "filename");
	multipart->in_part = true;
	return 1;
}

int
multipart_next(struct multipart *multipart, struct abx_error *err)
{
	const void *skipped;

	free(take(&multipart->name));
	free(take(&multipart->filename));
	while (multipart->in_part)
		if (read_content(multipart, &skipped, err) < 0)
			return -1;
	do {
		size_t len;
		const char *bytes = unread(multipart, &len);
		const char *end = memmem(bytes, min_size(len, HEADERS_MAX), "\r\n\r\n", 4);

		if (len >= 2 && memcmp(bytes, "--", 2) == 0)
			return 0;
		if (end != NULL) {
			multipart->used += end + 4 - bytes;
			return read_headers(multipart, bytes, end - bytes, err);
		}
		if (len >= HEADERS_MAX)
			return error_set(
			    err, ABX_BAD_VALUE, "a part's headers are over the limit of %zu KiB", HEADERS_MAX / KIB);
	} while (read_more(multipart, err) == 0);
	return -1;
}
