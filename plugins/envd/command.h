/* Commands and terminals, from their start to their end. */
#pragma once

#include "plugins/envd/envd.h"

envd_method_fn command_run, command_run_terminal;
