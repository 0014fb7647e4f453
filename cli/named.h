/* What checkpoints and templates have in common: the user names them.  kind is "checkpoint" or "template". */
#pragma once

#include "cli/connection.h"
#include "cli/table.h"

int named_list(const struct invocation *inv, const char *kind, const struct column *columns, struct abx_error *err);
int named_delete(const struct connection *connection, const char *kind, const char *name, struct abx_error *err);
