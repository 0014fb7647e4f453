/* A Dockerfile as the steps of an E2B build.  What E2B cannot do as Docker would is refused, with its line. */
#pragma once

#include "epp/js.h"

/*
 * Gives E2B's TemplateBuildStartV2, except that a COPY step has "sources", an array of patterns, in place of its first
 * argument and its hash.  Errors are ABX_BAD_VALUE.
 */
json_object *dockerfile_translate(const char *text, struct abx_error *err);
