/* Running code, through the Jupyter server that execd finds in some images. */
#pragma once

#include "plugins/opensandbox/execd.h"

execd_method_fn code_run, code_create_context, code_list_contexts, code_delete_context;
