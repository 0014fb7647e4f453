/* The fuzz targets.  Each takes bytes with a NUL after them, and aborts if a promise is broken. */
#pragma once

#include "epp/js.h"

#define require(promise) ((promise) ? (void)0 : abort())

typedef void fuzz_fn(const char *bytes, size_t len);

fuzz_fn fuzz_epp_lines, fuzz_guest_frames, fuzz_mux_frames, fuzz_envelopes;
fuzz_fn fuzz_multipart, fuzz_gzip, fuzz_gateway_request;
fuzz_fn fuzz_command_line, fuzz_schema, fuzz_dotenv, fuzz_install_source, fuzz_jsonc;
