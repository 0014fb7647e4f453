#include "plugins/guest/fence.h"

#include <err.h>
#include <netinet/icmp6.h>
#include <stdio.h>

#include "plugins/guest/nft.h"
#include "plugins/guest/uplink.h"

#include <linux/netfilter.h> /* after the C library's headers, or they clash */

#define LOOPBACK_INDEX 1

void
fence_print_addresses(void)
{
	struct abx_error failure;
	char *list = uplink_public_addresses(&failure);

	if (list == NULL)
		errx(1, "%s", failure.msg);
	printf(FENCE_DONE "%s\n", list);
	free(list);
	exit(0);
}

static void
accept_essentials(struct nft *nft, const char *chain, bool incoming)
{
	nft_if_interface(nft, incoming, LOOPBACK_INDEX);
	nft_accept(nft, chain);
	nft_if_protocol(nft, IPPROTO_ICMPV6);
	nft_if_icmp_type(nft, ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_ADVERT);
	nft_accept(nft, chain);
}

static void
add_chains(struct nft *nft)
{
	nft_add_chain(nft, "refuse", NFT_NO_HOOK);
	nft_if_protocol(nft, IPPROTO_TCP);
	nft_reset(nft, "refuse");
	nft_drop(nft, "refuse");

	nft_add_chain(nft, "input", NF_INET_LOCAL_IN);
	accept_essentials(nft, "input", true);
	nft_if_answer(nft);
	nft_accept(nft, "input");

	nft_add_chain(nft, "output", NF_INET_LOCAL_OUT);
	accept_essentials(nft, "output", false);
}

static void
open_ranges(struct nft *nft, const struct ranges *ranges)
{
	static const uint8_t protocols[] = { IPPROTO_TCP, IPPROTO_UDP };

	for (size_t i = 0; i < ranges->count; i++) {
		for (size_t j = 0; j < countof(protocols); j++) {
			nft_if_protocol(nft, protocols[j]);
			nft_if_destination(nft, &ranges->items[i]);
			nft_accept(nft, "output");
		}
	}
}

static void
close_ranges(struct nft *nft, const struct ranges *ranges)
{
	for (size_t i = 0; i < ranges->count; i++) {
		nft_if_destination(nft, &ranges->items[i]);
		nft_go_to(nft, "output", "refuse");
	}
}

/* The NAT64 prefix lies in a closed range, and is open where the IPv4 address inside it is. */
static void
open_internet(struct nft *nft, const struct ranges *own)
{
	auto_ranges struct ranges closed = { 0 };
	auto_ranges struct ranges translated = { 0 };
	struct range nat64 = range_of(RANGE_NAT64);

	ranges_closed_to_internet(own, &closed, &translated);
	close_ranges(nft, &translated);
	nft_if_destination(nft, &nat64);
	nft_accept(nft, "output");
	close_ranges(nft, &closed);
	nft_accept(nft, "output");
}

static int
parse_list(const char *list, struct ranges *ranges, struct abx_error *failure)
{
	auto_free char *copy = xstrdup(list);
	struct range range;

	for (char *rest = copy, *entry; (entry = strsep(&rest, ",")) != NULL;) {
		if (is_set(entry) && range_parse(entry, &range, failure) < 0)
			return -1;
		if (is_set(entry))
			ranges_add(ranges, range);
	}
	return 0;
}

void
fence_run(const char *reach, const char *allow, const char *host_addresses)
{
	auto_ranges struct ranges allowed = { 0 };
	auto_ranges struct ranges own = { 0 };
	bool internet = streq(reach, "internet");
	struct abx_error failure;
	struct nft nft;

	if (ranges_parse_allowed(&allowed, allow, &failure) < 0 || parse_list(host_addresses, &own, &failure) < 0)
		errx(1, "%s", failure.msg);
	if (internet)
		uplink_read_resolvers(&allowed);

	nft_begin(&nft);
	add_chains(&nft);
	open_ranges(&nft, &allowed);
	if (internet)
		open_internet(&nft, &own);
	else
		nft_go_to(&nft, "output", "refuse");
	if (nft_finish(&nft) < 0)
		err(1, "the kernel does not take nftables rules");
	puts(FENCE_DONE);
	exit(0);
}
