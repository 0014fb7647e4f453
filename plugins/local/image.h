/* What `abx template import` takes: a root file system, a `docker save` file or an OCI layout. */
#pragma once

#include "epp/js.h"
#include "epp/tar.h"

/* Make dir/root from the stream, with an image's layers applied.  Returns {size, envs, user, workdir}. */
json_object *image_import(int dir, tar_source_fn *source, bool keeps_owners, struct abx_error *err);
