/* The code.* methods.  None blocks: each answers at once, or leaves its link with a context. */
#pragma once

#include "plugins/guest/job.h"

job_fn code_run, code_create_context, code_list_contexts, code_restart_context, code_delete_context;
