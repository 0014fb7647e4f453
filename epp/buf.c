#include "epp/buf.h"

#include <stdarg.h>
#include <stdio.h>

#define FIRST_CAPACITY ((size_t)56)
#define LINES_IDLE_CAPACITY MIB

void
buf_release(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

char *
buf_reserve(struct buf *buf, size_t len)
{
	size_t needed = buf->len + len + 1;

	if (needed > buf->capacity) {
		size_t doubled = buf->capacity > 0 ? buf->capacity * 2 : FIRST_CAPACITY;

		buf->capacity = needed > doubled ? needed : doubled;
		buf->data = xcheck(realloc(buf->data, buf->capacity));
	}
	return buf->data + buf->len;
}

void
buf_add(struct buf *buf, const void *bytes, size_t len)
{
	if (len > 0)
		memcpy(buf_reserve(buf, len), bytes, len);
	buf->len += len;
}

void
buf_add_int(struct buf *buf, int64_t number)
{
	char digits[20], *first = digits + sizeof(digits);
	uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;

	do
		*--first = (char)('0' + rest % 10);
	while ((rest /= 10) > 0);
	if (number < 0)
		*--first = '-';
	buf_add(buf, first, digits + sizeof(digits) - first);
}

void
buf_printf(struct buf *buf, const char *format, ...)
{
	char *text;
	va_list args;

	va_start(args, format);
	int len = vasprintf(&text, format, args);
	va_end(args);
	buf_add(buf, xcheck(len < 0 ? NULL : text), len);
	free(text);
}

void
buf_drop_front(struct buf *buf, size_t len)
{
	buf->len -= len;
	if (len > 0)
		memmove(buf->data, buf->data + len, buf->len);
}

ssize_t
buf_read(struct buf *buf, int fd, size_t len)
{
	ssize_t n = TEMP_FAILURE_RETRY(read(fd, buf_reserve(buf, len), len));

	if (n > 0)
		buf->len += n;
	return n;
}

char *
buf_text(struct buf *buf)
{
	*buf_reserve(buf, 0) = '\0';
	return buf->data;
}

char *
buf_take(struct buf *buf)
{
	char *text = buf_text(buf);

	*buf = (struct buf){ 0 };
	return text;
}

char *
lines_next(struct lines *lines, size_t *ret_len)
{
	struct buf *pending = &lines->pending;
	char *end = NULL;

	if (lines->scanned < pending->len)
		end = memchr(pending->data + lines->scanned, '\n', pending->len - lines->scanned);
	if (end == NULL) {
		buf_drop_front(pending, lines->start);
		if (pending->len == 0 && pending->capacity > LINES_IDLE_CAPACITY)
			buf_release(pending);
		lines->start = 0;
		lines->scanned = pending->len;
		return NULL;
	}

	char *line = pending->data + lines->start;
	*end = '\0';
	*ret_len = end - line;
	lines->start = lines->scanned = end + 1 - pending->data;
	return line;
}

void
strv_release(struct strv *strv)
{
	for (size_t i = 0; i < strv->count; i++)
		free(strv->items[i]);
	free(strv->items);
	*strv = (struct strv){ 0 };
}

void
strv_push(struct strv *strv, char *owned)
{
	/* Doubling whenever the count is a power of two needs no capacity field. */
	if ((strv->count & (strv->count - 1)) == 0)
		strv->items = xcheck(reallocarray(strv->items, 2 * strv->count + 2, sizeof(char *)));
	strv->items[strv->count++] = owned;
	strv->items[strv->count] = NULL;
}

static int
compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void
strv_sort(struct strv *strv)
{
	if (strv->count > 1)
		qsort(strv->items, strv->count, sizeof(char *), compare_strings);
}

int
strv_list_folder(struct strv *names, int dir, const char *path)
{
	auto_dir DIR *folder = opendir_at(dir, path);
	struct dirent *entry;

	if (folder == NULL)
		return -1;
	while (errno = 0, (entry = readdir_real(folder)) != NULL)
		strv_push(names, xstrdup(entry->d_name));
	if (errno != 0)
		return -1;
	strv_sort(names);
	return 0;
}
