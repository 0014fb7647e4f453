/* E2B's code interpreter: a server in front of Jupyter, which only some templates have. */
#pragma once

#include "plugins/envd/envd.h"

envd_method_fn code_run, code_create_context, code_list_contexts, code_restart_context, code_delete_context;
