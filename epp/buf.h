/* A growable run of bytes, and a growable NULL-ended list of strings.  Both start as { 0 }. */
#pragma once

#include "epp/util.h"

struct buf {
	char *data;
	size_t len, capacity;
};

#define auto_buf __attribute__((cleanup(buf_release)))

void buf_release(struct buf *buf);

/* Room for len more bytes and a NUL; the caller adds what it used to buf->len. */
char *buf_reserve(struct buf *buf, size_t len);
void buf_add(struct buf *buf, const void *bytes, size_t len);
void buf_add_int(struct buf *buf, int64_t number); /* in decimal, at a fraction of the cost of buf_printf */
void buf_printf(struct buf *buf, const char *format, ...) printf_like(2);
void buf_drop_front(struct buf *buf, size_t len);

static inline void
buf_add_text(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

static inline void
buf_add_byte(struct buf *buf, char byte)
{
	if (buf->len + 1 >= buf->capacity)
		buf_reserve(buf, 1);
	buf->data[buf->len++] = byte;
}

/* One read(2) of at most len bytes onto the end. */
ssize_t buf_read(struct buf *buf, int fd, size_t len);

/* The content as a string: lent, or handed over. */
char *buf_text(struct buf *buf);
char *buf_take(struct buf *buf);

/* Splits a byte stream into lines in linear time.  Add to pending, then call lines_next until it gives NULL. */
struct lines {
	struct buf pending;
	size_t start, scanned;
};

/* The next line, its LF replaced by a NUL, lent until the next call.  After NULL, pending is one unfinished line. */
char *lines_next(struct lines *lines, size_t *ret_len);

struct strv {
	char **items;
	size_t count;
};

#define auto_strv __attribute__((cleanup(strv_release)))

void strv_release(struct strv *strv);
void strv_push(struct strv *strv, char *owned);
void strv_sort(struct strv *strv);

/* The names in a folder, in byte order.  -1 with errno set on failure. */
int strv_list_folder(struct strv *names, int dir, const char *path);
