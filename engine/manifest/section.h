/* One table of a manifest, read so that each error and warning names its line and key. */
#pragma once

#include "engine/manifest/manifest.h"

struct section {
	struct manifest *manifest;
	json_object *table; /* NULL if the file lacks it, which reads as empty */
	char name[96];      /* as in its header; empty for the top level */
	bool closed;        /* an unknown key is an error, as it is to the other abx tools */
};

/* The table under a key, whose type the parent has checked. */
struct section section_enter(const struct section *parent, const char *key);

/* js_read, with a warning for each key that is not among the fields. */
#define section_read(section, err, ...) section_read_fields(section, JS_FIELDS(__VA_ARGS__), err)
int section_read_fields(const struct section *section, const struct js_field *fields, struct abx_error *err);

/* A field whose value is checked and then left in the tree. */
#define SECTION_TEXT(key, ...) JS_FIELD(key, &(const char *){ NULL }, __VA_ARGS__)
#define SECTION_FLAG(key) JS_FIELD(key, &(bool){ false })
#define SECTION_TREE(key, tree_shape, ...) JS_FIELD(key, &(json_object *){ NULL }, .shape = tree_shape, __VA_ARGS__)

/* Put the place of key, or with NULL of the table, in front of err.  Returns -1. */
int section_blame(const struct section *section, const char *key, struct abx_error *err);

/* The words follow the key's name: "must be ...".  section_fault returns -1. */
int section_fault(const struct section *section, const char *key, struct abx_error *err, const char *format, ...)
    printf_like(4);
void section_warn(const struct section *section, const char *key, const char *words);
