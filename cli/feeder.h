/* Forwarding abx's stdin to a command in a sandbox, on a thread of its own. */
#pragma once

#include "cli/connection.h"
#include "cli/interrupt.h"

struct feeder {
	struct worker worker;
	const struct connection *connection;
	const char *process_route;
	bool failed;
	struct abx_error err;
};

/* Whether to ask for an open stdin.  If the provider cannot take input that is there, this says so on stderr. */
bool feeder_wanted(const struct connection *connection);

/* If input is lost, the command is killed rather than given an end-of-file that would pass for the real one. */
int feeder_start(
    struct feeder *feeder, const struct connection *connection, const char *process_route, struct abx_error *err);

/* -1 if input was lost.  A zeroed feeder is left alone. */
int feeder_stop(struct feeder *feeder, struct abx_error *err);
