/* Making a sandbox. */
#pragma once

#include "epp/plugin.h"

void create_configure(json_object *config);

epp_method_fn create_sandbox;
