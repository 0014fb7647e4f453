/* What a sandbox may reach, as nftables rules for its own namespace, where it has no right to change them. */
#pragma once

#include "epp/js.h"
#include "plugins/guest/range.h"

#define FIREWALL_MTU "65520" /* the sandbox's interface must have this one */

enum reach { REACH_NONE, REACH_INTERNET, REACH_UNRESTRICTED };
#define REACH_NAMES JS_CHOICES("none", "internet", "unrestricted")

struct firewall {
	enum reach reach;
	struct ranges allowed;
	struct ranges allowed_udp;
};

/* A script for nft that replaces all rules in one step.  own holds the host's addresses. */
char *firewall_script(const struct firewall *firewall, const struct ranges *own);
