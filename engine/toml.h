/* TOML, read as JSON.  This header is C and C++. */
#pragma once

#include <json-c/json_object.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Dates and times become strings.  On failure, NULL, with "line N: what is wrong" in fault. */
json_object *toml_parse(const char *text, size_t len, char *fault, size_t fault_size);

#ifdef __cplusplus
}
#endif
