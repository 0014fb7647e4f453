/* Commands, terminals and files, through the daemon that Daytona runs in each sandbox. */
#pragma once

#include "plugins/cloud/terminal.h"

/* For SHELL_METHODS and TERMINAL_METHODS. */
epp_method_fn toolbox_serve;

/* The way to the daemon, for a driver's shell. */
const struct cloud *toolbox_of(const struct shell *shell);
