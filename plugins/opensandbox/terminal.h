/* Terminals: an execd PTY session each, on a WebSocket.  They live only as long as their pty.pipe call. */
#pragma once

#include "plugins/opensandbox/execd.h"

execd_method_fn terminal_run;

/* Whether the call's "pid" is of the kind that terminals get. */
bool terminal_is_meant(struct epp_call *call);

epp_method_fn terminal_feed, terminal_resize, terminal_close;
