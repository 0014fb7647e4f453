/* E2B's code interpreter: a server in front of Jupyter, which only some templates have. */
#pragma once

#include "plugins/cloud/interpreter.h"

/* Its server is a struct envd. */
extern const struct interpreter_driver code_driver;
