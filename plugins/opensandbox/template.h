/* Templates from Dockerfiles.  A ref is an image's name; the server keeps no list of those, and abx deletes none. */
#pragma once

#include "epp/plugin.h"

void template_configure(json_object *config);

epp_method_fn template_build, template_list, template_delete;
