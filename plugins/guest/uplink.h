/* What a sandbox's network needs to know of the host's: its way out, its own addresses and its resolvers. */
#pragma once

#include "plugins/guest/range.h"

/* Starts as { 0 }. */
struct uplink {
	unsigned interface4, interface6; /* those of the default routes, or 0 */
	struct ranges own;
};

#define auto_uplink __attribute__((cleanup(uplink_release)))

int uplink_read(struct uplink *uplink, struct abx_error *err);
void uplink_release(struct uplink *uplink);

/* Those of the host's own addresses that are public, with commas between them. */
char *uplink_public_addresses(struct abx_error *err);

/* A non-blocking socket that becomes readable when uplink_read may give something new; -1 with errno set. */
int uplink_watch(void);

/* Add the host's name servers in their order, with their port. */
void uplink_read_resolvers(struct ranges *resolvers);
