/* What a provider remembers: in memory about a sandbox, and on disk about a checkpoint. */
#pragma once

#include "epp/js.h"

/* One text per sandbox, such as its address, so that a command costs no look-up.  It is only a cache. */
void memo_set(const char *id, const char *text); /* NULL forgets it */
char *memo_get(const char *id);

/* What the backend's snapshot does not keep, in data_dir/checkpoints.  Without a file, loading gives {}. */
int memo_save(const char *data_dir, const char *ref, json_object *notes, struct abx_error *err);
json_object *memo_load(const char *data_dir, const char *ref, struct abx_error *err);
void memo_erase(const char *data_dir, const char *ref);
