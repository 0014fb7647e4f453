/* Pseudo-terminals. */
#pragma once

#include <sys/ioctl.h>

#include "epp/js.h"

/* From the members cols and rows. */
int terminal_read_size(json_object *params, struct winsize *ret_size, struct abx_error *err);

/* The non-blocking master, with three descriptors of the other side in stdio.  -1 with errno set on failure. */
int terminal_open(const struct winsize *size, int stdio[3]);
