/* Commands, processes and files: the shell layer, on execd's commands, uploads and downloads. */
#pragma once

#include "plugins/opensandbox/execd.h"

extern const struct shell_driver driver;
