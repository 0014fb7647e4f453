/* The team's templates, and building one from a Dockerfile on E2B's own builders. */
#pragma once

#include "epp/plugin.h"

/* Where a build keeps its nameless files. */
void template_set_folder(const char *path);

epp_method_fn template_list, template_build;
