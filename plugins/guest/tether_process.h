/*
 * Between a provider and its tether.  The tether reads "start" {config, data_dir, folder, name, place} on stdin, and
 * then answers one request on each connection to its listener, which is the socket name in folder:
 *
 *     "connect" {socket}       after the answer, the connection leads to that socket
 *     "ports.url" {socket, port, provider_id, sandbox_id}
 *     "ports.close" {socket}
 */
#pragma once

#include "plugins/guest/spawn.h"

#define TETHER_ARGUMENT "tether"
#define TETHER_LISTENER_FD SPAWN_EXTRA_FD
