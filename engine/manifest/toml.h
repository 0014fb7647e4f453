/* TOML, read as JSON.  This header is C and C++. */
#pragma once

#include <json-c/json_object.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Dates and times become strings.  On failure, NULL, with "line N: what is wrong" in fault. */
json_object *toml_parse(const char *text, size_t len, char *fault, size_t fault_size);

/* The line of a key in a table from toml_parse; for a key that is absent or NULL, the table's own.  0 if unknown. */
unsigned toml_line(json_object *table, const char *key);

#ifdef __cplusplus
}
#endif
