/* The cluster's templates.  CubeSandbox makes one only from an image in a registry, so Docker builds and pushes that.
 */
#pragma once

#include "epp/plugin.h"

int template_configure(json_object *config, struct abx_error *err);

epp_method_fn template_list, template_build;
