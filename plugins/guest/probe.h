/*
 * "abx-guest probe ADDRESS PORT...": whether a firewall that someone else keeps is in force here.  It tries all over
 * TCP at once, and prints one line: "open ADDRESS PORT" for one that accepts within half a second, or else "closed".
 */
#pragma once

#include "epp/util.h"

_Noreturn void probe_run(char *const *words, size_t count);
