/* Allocation that cannot fail, scope-bound clean-up, clocks and whole-buffer I/O. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#include "epp/symbols.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define countof(array) (sizeof(array) / sizeof((array)[0]))
#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define printf_like(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define auto_free __attribute__((cleanup(free_at)))
#define auto_fd __attribute__((cleanup(close_at)))
#define auto_dir __attribute__((cleanup(closedir_at)))

/* Hand a pointer over, leaving NULL behind. */
#define take(slot) \
	({ \
		__auto_type slot_ = (slot); \
		__auto_type taken_ = *slot_; \
		*slot_ = NULL; \
		taken_; \
	})

/* These release what the slot holds, mark it empty and keep errno. */
void free_at(void *slot);
void close_at(int *slot);
void closedir_at(DIR **slot);
int take_fd(int *slot);

/* For a forked child: close every descriptor above stderr but these, of which any may be -1. */
#define close_all_but(...) close_unlisted((int[]){ __VA_ARGS__ }, countof(((int[]){ __VA_ARGS__ })))
void close_unlisted(const int *kept, size_t count);

/* For a process with many calls at once: the usual limit of 1,024 descriptors is too low. */
void raise_open_files(void);

/* Running out of memory aborts.  xalloc zeroes; xstrdup passes NULL through. */
void *xcheck(void *allocated) __attribute__((returns_nonnull));
void *xalloc(size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text);
char *xformat(const char *format, ...) printf_like(1) __attribute__((returns_nonnull));
char *xvformat(const char *format, va_list args) __attribute__((format(printf, 1, 0), returns_nonnull));

static inline bool
streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool
is_set(const char *text)
{
	return text != NULL && text[0] != '\0';
}

static inline bool
has_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline size_t
min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* The index of text in a NULL-ended list, or -1. */
int list_index(const char *const *list, const char *text);

int64_t monotonic_us(void);
int64_t monotonic_ms(void);
int64_t wall_ms(void);

/* ISO 8601 in UTC, as in 2026-10-14T12:00:00.000Z.  Parsing takes any zone; none means UTC. */
struct iso_time {
	char text[40];
};
struct iso_time iso_time_format(int64_t epoch_ms);
bool iso_time_parse(const char *text, int64_t *ret_epoch_ms);

/* Fill text with size - 1 random lower-case letters and digits, five bits each. */
void random_name(char *text, size_t size);

/* These return -1 or NULL with errno set. */
int write_all(int fd, const void *bytes, size_t len);
int write_file_at(int dir, const char *path, int flags, mode_t mode, const char *text);
char *read_file_at(int dir, const char *path, size_t limit, size_t *ret_len); /* EFBIG past the limit */
DIR *opendir_at(int dir, const char *path);
int pipe_to_child(int *ours, int *theirs, bool we_write); /* only our end is non-blocking */

/* A non-blocking datagram socket to a path, or to an abstract name after "@"; -1 for NULL too. */
int connect_datagrams(const char *address);

/* Blocking I/O on a non-blocking fd, which fails with ECANCELED once cancel_fd (-1 for none) is readable. */
int await_fd(int fd, short events, int cancel_fd);
ssize_t read_unless(int fd, void *bytes, size_t capacity, int cancel_fd);
int write_all_unless(int fd, const void *bytes, size_t len, int cancel_fd);

/* The next entry other than . and .., or NULL. */
struct dirent *readdir_real(DIR *dir);

/* The folder that holds the running program. */
char *program_folder(void);
