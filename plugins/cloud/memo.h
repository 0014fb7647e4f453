/*
 * What a provider remembers of each sandbox, such as its address, so that a command costs no look-up.  Any thread may
 * use it.  It is only a cache: an entry may vanish at any time.
 */
#pragma once

#include "epp/js.h"

/* Add these members to the sandbox's entry, or replace them there. */
#define memo_set(id, ...) memo_merge(id, js_object(__VA_ARGS__))

void memo_merge(const char *id, json_object *consumed);
json_object *memo_get(const char *id); /* the caller's own copy, or NULL */
void memo_forget(const char *id);
