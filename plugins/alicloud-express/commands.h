/* The management commands of commands.def.  None is ever sent twice. */
#pragma once

#include "epp/plugin.h"

epp_method_fn commands_run;
