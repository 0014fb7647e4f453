/*
 * The options "network" and "allow" for a container that has an ordinary network.  On success each prints one line that
 * starts with FENCE_DONE; on failure, the cause.
 *
 * "abx-guest addresses", in the host's network: the rest of the line lists the host's own public addresses.
 *
 * "abx-guest fence none|internet ALLOW HOST_ADDRESSES", in the container's network and before any command: load the
 * rules.  It needs CAP_NET_ADMIN.  They hold if the container itself has neither that nor CAP_NET_RAW.
 */
#pragma once

#include "epp/util.h"

#define FENCE_DONE "done:"

_Noreturn void fence_print_addresses(void);
_Noreturn void fence_run(const char *reach, const char *allow, const char *host_addresses);
