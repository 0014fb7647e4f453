/* The seccomp filter of every local sandbox. */
#pragma once

#include "epp/buf.h"
#include "epp/error.h"

/* Append the BPF program.  Compiling takes a while, so the provider does it once for all its keepers. */
int filter_compile(struct buf *program, struct abx_error *err);
