/* Ranges of IP addresses, as the option "allow" writes them. */
#pragma once

#include <netinet/in.h>

#include "epp/error.h"

#define RANGE_NAT64 "64:ff9b::/96"

struct range {
	int family;
	uint8_t address[sizeof(struct in6_addr)];
	int bits;
	int port; /* 0 for any */
};

/* Starts as { 0 }. */
struct ranges {
	struct range *items;
	size_t count;
};

#define auto_ranges __attribute__((cleanup(ranges_release)))

/* ADDRESS[/BITS][:PORT]; IPv6 with a port goes in brackets.  The error does not repeat the text. */
int range_parse(const char *text, struct range *ret_range, struct abx_error *err);

/* The same, for a constant that is known to be right. */
struct range range_of(const char *text);

/* Ports aside. */
bool range_contains(const struct range *outer, const struct range *inner);

/* Whether a connection to it stays on the machine that makes it: loopback, or the unspecified address. */
bool range_is_loopback(const struct range *range);

/* Without the port, and without the length if it is one address. */
struct range_text {
	char text[INET6_ADDRSTRLEN + sizeof("/128")];
};
struct range_text range_format(const struct range *range);

void ranges_add(struct ranges *ranges, struct range range);
void ranges_add_not_public(struct ranges *ranges); /* all that the network "internet" leaves out */
void ranges_release(struct ranges *ranges);

/* Add those of more that none of ranges contains. */
void ranges_add_new(struct ranges *ranges, const struct ranges *more);

/* What is not public or is the host's own, and the NAT64 forms of the IPv4 ones among them. */
void ranges_closed_to_internet(const struct ranges *own, struct ranges *closed, struct ranges *translated);

/* Add the entries of the option "allow", which commas or blanks separate.  NULL has none. */
int ranges_parse_allowed(struct ranges *ranges, const char *list, struct abx_error *err);
