/* abx provider test: the contract suite.  See doc/certify.md. */
#pragma once

#include "cli/command.h"

extern const struct command cmd_test;
