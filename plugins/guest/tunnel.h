/* Raw bytes between two sockets. */
#pragma once

#include "epp/util.h"

/* Copy both ways, passing each end-of-file on, until both have come or a socket fails.  SIGPIPE must be ignored. */
void tunnel_join(int a, int b);
