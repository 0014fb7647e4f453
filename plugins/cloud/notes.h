/* What the backend's snapshot does not keep of a checkpoint, on disk in data_dir/checkpoints. */
#pragma once

#include "epp/js.h"

void notes_configure(const char *data_dir);

int notes_save(const char *ref, json_object *notes, struct abx_error *err);
json_object *notes_load(const char *ref, struct abx_error *err); /* {} if there are none */
void notes_erase(const char *ref);
