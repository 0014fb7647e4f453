/* A listing in pages.  A cursor is the last item's place in the order, so items that come and go shift no page. */
#pragma once

#include "cli/e2b/call.h"

/* Add an item, which is consumed, to an array.  time is ISO 8601 in UTC. */
void page_add(json_object *rows, const char *time, const char *id, json_object *item);

/* Reply with the page that the query's limit, nextToken and order ask for. */
int page_reply(struct call *call, json_object *rows, int64_t default_limit, struct abx_error *err);
