/* libbsd's red-black trees.  Its own RB_GENERATE_STATIC needs an __unused that Linux headers rule out. */
#pragma once

#include <bsd/sys/tree.h>

#define RB_FUNCTIONS(name, type, field, compare) \
	RB_GENERATE_INTERNAL(name, type, field, compare, __attribute__((unused)) static)
