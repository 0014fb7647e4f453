/* The methods code.*, for a backend that has a server in front of Jupyter.  The provider supplies a driver. */
#pragma once

#include "plugins/cloud/cell.h"

/* server is what interpreter_serve got.  A context is the server's own object: id, language, and any cwd. */
struct interpreter_driver {
	/* Neither can be cancelled, so that a context's maker can always delete it. */
	json_object *(*create_context)(const void *server, const char *language, struct abx_error *err);
	int (*delete_context)(const void *server, const char *id, struct abx_error *err);

	json_object *(*list_contexts)(const void *server, struct epp_call *call, struct abx_error *err);
	int (*execute)(const void *server, const struct cell *cell, struct abx_error *err); /* it opens the call */

	/* Optional. */
	int (*restart_context)(const void *server, const char *id, struct abx_error *err);
	int (*check)(const struct cell *cell, struct abx_error *err); /* before anything is made for the cell */
};

/* Rows of a provider's table; one whose driver can restart a context adds "code.context.restart". */
/* clang-format off */
#define INTERPRETER_METHODS(fn) \
	{ "code.run", .run = (fn) }, { "code.context.create", .run = (fn) }, { "code.context.list", .run = (fn) }, \
	{ "code.context.delete", .run = (fn) }
/* clang-format on */

/* Run call->method. */
int interpreter_serve(
    const struct interpreter_driver *driver, const void *server, struct epp_call *call, struct abx_error *err);
