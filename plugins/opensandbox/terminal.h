/* Terminals: an execd PTY session each.  The link's shell must be that of a struct execd. */
#pragma once

#include "plugins/cloud/terminal.h"

extern const struct terminal_driver terminal_driver;
