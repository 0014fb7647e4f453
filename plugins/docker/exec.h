/* The stream to a sandbox: one exec of the guest's bridge, on a hijacked connection. */
#pragma once

#include "epp/error.h"
#include "plugins/guest/stream.h"

int exec_open_stream(const char *id, struct stream *stream, struct abx_error *err);
