/*
 * A provider that serves another machine: "PROGRAM outpost DATA_DIR CONFIG" is the far side of the multiplexer, on
 * stdin and stdout, and ends with that stream.
 *
 * A channel named OUTPOST_SOCKET carries one call of any of the provider's methods, as a link does; its params have
 * OUTPOST_HAS_INPUT if bytes will follow.  Any other name is a Unix socket relative to DATA_DIR.
 */
#pragma once

#include "epp/plugin.h"

#define OUTPOST_ARGUMENT "outpost"
#define OUTPOST_SOCKET "provider"
#define OUTPOST_HAS_INPUT "$has_input"

/* Call this first in main.  If the process is an outpost, it does not return. */
void outpost_main(int argc, char **argv, const struct epp_provider *provider);
