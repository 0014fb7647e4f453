/* The front door: guards, the route tables, the JSON body and the connection. */
#pragma once

#include "engine/api/request.h"

/* Each ends with { 0 }, and stands in routes_NAME.c. */
extern const struct route engine_routes[], sandbox_routes[], command_routes[], process_routes[], file_routes[];
extern const struct route code_routes[], snapshot_routes[];
extern const struct route provider_routes[];

/* Serve the API on loopback to holders of token, which must last.  Returns the port. */
int router_serve(int listener, const char *token, struct abx_error *err);
