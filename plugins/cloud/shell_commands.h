/* Inside the shell layer: running a command, and reaching it by its pid. */
#pragma once

#include "plugins/cloud/shell.h"

shell_method_fn shell_commands_run, shell_commands_list, shell_commands_signal, shell_commands_feed;
