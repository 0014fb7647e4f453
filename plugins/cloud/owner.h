/* Whose resources are whose, in an account that several users share. */
#pragma once

#include "epp/error.h"

/* A random name for this abx home, to put in a label of all that a provider makes.  It is kept in data_dir/owner. */
char *cloud_owner(const char *data_dir, struct abx_error *err);
