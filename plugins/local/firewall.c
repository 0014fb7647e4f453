#include "plugins/local/firewall.h"

#include "epp/buf.h"

#define NEIGHBOUR_DISCOVERY "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert }"

static const char preamble[] =
    "flush ruleset\n"
    "table inet abx {\n"
    "chain refuse { meta l4proto tcp reject with tcp reset; drop; }\n"
    /* pasta passes on whatever comes to a UDP port that the sandbox has sent from. */
    "chain input { type filter hook input priority 0; policy drop;\n"
    "iif lo accept; ct state established,related accept; " NEIGHBOUR_DISCOVERY " accept; }\n"
    "chain output { type filter hook output priority 0; policy drop;\n"
    "oif lo accept; " NEIGHBOUR_DISCOVERY " accept\n"
    /* A socket that is bound to the interface can send these out of it, and pasta would take them to the host. */
    "ip daddr { 0.0.0.0/8, 127.0.0.0/8 } goto refuse; ip6 daddr { ::/127, ::ffff:0:0/96 } goto refuse\n"
    /* An old pasta reads a fragment's data as a header, with ports that no rule has seen. */
    "meta l4proto != tcp meta length > " FIREWALL_MTU " goto refuse\n";

static void
add_openings(struct buf *script, const struct ranges *ranges, const char *protocols)
{
	for (size_t i = 0; i < ranges->count; i++) {
		const struct range *range = &ranges->items[i];

		buf_printf(script, "%s daddr %s ", range->family == AF_INET ? "ip" : "ip6", range_format(range).text);
		if (range->port != 0)
			buf_printf(script, "meta l4proto %s th dport %d ", protocols, range->port);
		buf_add_text(script, "accept\n");
	}
}

static void
add_set(struct buf *script, const char *name, const char *type, const struct ranges *ranges, int family)
{
	buf_printf(script, "set %s { type %s; flags interval; auto-merge; elements = { ", name, type);
	for (size_t i = 0; i < ranges->count; i++)
		if (ranges->items[i].family == family)
			buf_printf(script, "%s, ", range_format(&ranges->items[i]).text);
	buf_add_text(script, "} }\n");
}

static void
add_internet_chain(struct buf *script, const struct ranges *own)
{
	auto_ranges struct ranges closed = { 0 };
	auto_ranges struct ranges translated = { 0 };

	ranges_closed_to_internet(own, &closed, &translated);
	add_set(script, "closed4", "ipv4_addr", &closed, AF_INET);
	add_set(script, "closed6", "ipv6_addr", &closed, AF_INET6);
	add_set(script, "closed64", "ipv6_addr", &translated, AF_INET6);
	buf_add_text(script,
	    "chain internet { ip daddr != @closed4 accept; ip6 daddr != @closed6 accept\n"
	    "ip6 daddr " RANGE_NAT64 " ip6 daddr != @closed64 accept; goto refuse; }\n");
}

char *
firewall_script(const struct firewall *firewall, const struct ranges *own)
{
	static const char *const verdicts[] = {
		[REACH_NONE] = "goto refuse",
		[REACH_INTERNET] = "goto internet",
		[REACH_UNRESTRICTED] = "accept",
	};
	struct buf script = { 0 };

	buf_add_text(&script, preamble);
	add_openings(&script, &firewall->allowed, "{ tcp, udp }");
	add_openings(&script, &firewall->allowed_udp, "udp");
	buf_printf(&script, "%s; }\n", verdicts[firewall->reach]);
	if (firewall->reach == REACH_INTERNET)
		add_internet_chain(&script, own);
	buf_add_text(&script, "}\n");
	return buf_take(&script);
}
