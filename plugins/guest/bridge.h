/*
 * "abx-guest bridge [FOLDER]": the far side of the multiplexer, on stdin and stdout.  A channel's name is a Unix socket
 * relative to FOLDER; without one, every channel leads to the guest that is this container's main process.  It holds
 * nothing, and any number may run at once.
 */
#pragma once

#include "epp/util.h"

_Noreturn void bridge_run(const char *folder);
