/* engine.log, kept under a fixed size.  A terminal on stderr sees each line too. */
#pragma once

#include "epp/util.h"

void log_open(void);
void log_line(const char *format, ...) printf_like(1);
