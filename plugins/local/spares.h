/* Sandboxes that are built and unclaimed: one for each of the last few layers that were asked for, "" being base. */
#pragma once

#include "epp/js.h"

/* The link to its keeper, or -1. */
int spares_take(const char *layer_id);

/* Unless there is one already, keep what order returns.  A spare that cannot be had is no error. */
void spares_refill(const char *layer_id, int (*order)(json_object *origin, struct abx_error *err), json_object *origin);

/* A spare must not keep a deleted layer on the disk. */
void spares_drop_unnamed(const char *data_dir);
