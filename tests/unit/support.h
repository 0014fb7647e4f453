/* What the unit tests share. */
#pragma once

#include <criterion/criterion.h>

#include "epp/js.h"

/* A string literal and its length, NULs included. */
#define SIZED(literal) literal, sizeof(literal) - 1

/* Suite hooks: work in an empty folder of the test's own. */
void scratch_enter(void);
void scratch_leave(void);

/* The same for a user whom file modes bind, which root is not. */
void scratch_enter_unprivileged(void);

/* Write a file, and make its folders. */
void put_file(const char *path, mode_t mode, const char *text);
void assert_file(const char *path, const char *text);

/* The names in a folder, sorted and joined by spaces. */
void assert_names(const char *path, const char *names);

void assert_error(const struct abx_error *err, enum abx_code code, const char *fragment);
json_object *parsed(const char *text);
void assert_json(json_object *value, const char *text);

/* The same sequence in every run. */
size_t random_below(size_t bound);
void add_random_bytes(struct buf *out, size_t len);
