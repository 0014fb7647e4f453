/* Running code, through the Jupyter server that execd finds in some images. */
#pragma once

#include "plugins/cloud/interpreter.h"

/* Its server is the struct cloud of a sandbox's execd. */
extern const struct interpreter_driver code_driver;
