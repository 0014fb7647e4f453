/* Terminals.  The engine's last as long as their WebSockets, and envd's outlive their readers: so these are held here.
 */
#pragma once

#include "cli/e2b/launched.h"

struct terminal;

/* Lent until the next wait; NULL if that process is no terminal of the gateway's. */
struct terminal *terminal_find(struct memo *memo, json_object *note);

/* These two stream the output from now on, to the end. */
int terminal_start(struct call *call, const struct launch *launch, struct abx_error *err);
int terminal_connect(struct call *call, struct terminal *terminal, struct abx_error *err);

/* These wait while earlier input has not left. */
int terminal_type(struct call *call, json_object *note, struct js_bytes base64, struct abx_error *err);
int terminal_resize(struct call *call, json_object *note, struct abx_error *err);
