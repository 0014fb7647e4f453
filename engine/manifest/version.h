/* Version numbers, and requirements on them such as ">=0.3,<2". */
#pragma once

#include <stdbool.h>

/* An optional v, dotted integers, and any suffix. */
bool version_valid(const char *version);

/* 1 if version meets every comparison in spec, 0 if not, -1 if spec is malformed. */
int version_satisfies(const char *version, const char *spec);
