#include "plugins/guest/range.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "epp/text.h"

#define SEPARATORS ", \t\r\n"
/* Each is a rule, and in a user namespace all rules must fit one netlink buffer of the default size. */
#define ALLOWED_MAX 256

/* After IANA's registries of special-purpose addresses. */
static const char *const not_public[] = {
	"0.0.0.0/8",
	"10.0.0.0/8",
	"100.64.0.0/10",
	"127.0.0.0/8",
	"168.63.129.16", /* public in name only: on Azure it is the virtual machine's own host */
	"169.254.0.0/16",
	"172.16.0.0/12",
	"192.0.0.0/24",
	"192.0.2.0/24",
	"192.88.99.0/24",
	"192.168.0.0/16",
	"198.18.0.0/15",
	"198.51.100.0/24",
	"203.0.113.0/24",
	"224.0.0.0/3",
	/* All but 2000::/3, and the special parts of that. */
	"::/3",
	"4000::/2",
	"8000::/1",
	"2001::/23",
	"2001:db8::/32",
	"2002::/16",
	"3fff::/20",
};

static int
full_length(int family)
{
	return family == AF_INET ? 32 : 128;
}

static struct range
cut_to(struct range range, int bits)
{
	for (int bit = bits; bit < full_length(range.family); bit++)
		range.address[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
	range.bits = bits;
	return range;
}

static bool
same_address(struct range a, struct range b)
{
	return a.family == b.family && memcmp(a.address, b.address, sizeof(a.address)) == 0;
}

static bool
read_number(const char *text, int min, int max, int *ret_number)
{
	int64_t number;

	if (!isdigit((unsigned char)text[0]) || !text_to_int(text, &number) || number < min || number > max)
		return false;
	*ret_number = (int)number;
	return true;
}

/* Returns the port's text or NULL, and leaves the rest in *text. */
static char *
split_port(char **text)
{
	char *colon = strrchr(*text, ':'), *bracket = strchr(*text, ']');

	if (**text == '[' && bracket != NULL && (bracket[1] == '\0' || bracket[1] == ':')) {
		++*text;
		*bracket = '\0';
		return bracket[1] == ':' ? bracket + 2 : NULL;
	}
	if (colon == NULL || colon != strchr(*text, ':'))
		return NULL;
	*colon = '\0';
	return colon + 1;
}

int
range_parse(const char *text, struct range *ret_range, struct abx_error *err)
{
	auto_free char *copy = xstrdup(text);
	char *rest = copy;
	const char *port = split_port(&rest), *address = strsep(&rest, "/");
	struct range range = { .family = strchr(address, ':') != NULL ? AF_INET6 : AF_INET };

	*ret_range = range;
	range.bits = full_length(range.family);
	if (inet_pton(range.family, address, range.address) != 1)
		return error_set(err, ABX_CONFIG, "not an IP address or range");
	if (rest != NULL && !read_number(rest, 0, range.bits, &range.bits))
		return error_set(err, ABX_CONFIG, "the prefix length must be from 0 to %d", range.bits);
	if (port != NULL && !read_number(port, 1, UINT16_MAX, &range.port))
		return error_set(err, ABX_CONFIG, "the port must be from 1 to %d", UINT16_MAX);

	*ret_range = cut_to(range, range.bits);
	if (!same_address(range, *ret_range))
		return error_set(err, ABX_CONFIG, "either the one address %s or the range %s is meant", address,
		    range_format(ret_range).text);
	return 0;
}

struct range
range_of(const char *text)
{
	struct abx_error err;
	struct range range;

	if (range_parse(text, &range, &err) < 0)
		abort();
	return range;
}

bool
range_contains(const struct range *outer, const struct range *inner)
{
	return outer->bits <= inner->bits && same_address(*outer, cut_to(*inner, outer->bits));
}

static bool
lies_in(const struct range *range, const char *constant)
{
	struct range outer = range_of(constant);

	return range_contains(&outer, range);
}

bool
range_is_loopback(const struct range *range)
{
	return lies_in(range, "127.0.0.0/8") || lies_in(range, "0.0.0.0/8") || lies_in(range, "::/127");
}

struct range_text
range_format(const struct range *range)
{
	struct range_text out;
	size_t len = strlen(inet_ntop(range->family, range->address, out.text, sizeof(out.text)));

	if (range->bits < full_length(range->family))
		snprintf(out.text + len, sizeof(out.text) - len, "/%d", range->bits);
	return out;
}

void
ranges_add(struct ranges *ranges, struct range range)
{
	ranges->items = xcheck(reallocarray(ranges->items, ranges->count + 1, sizeof(range)));
	ranges->items[ranges->count++] = range;
}

void
ranges_add_not_public(struct ranges *ranges)
{
	for (size_t i = 0; i < countof(not_public); i++)
		ranges_add(ranges, range_of(not_public[i]));
}

void
ranges_release(struct ranges *ranges)
{
	free(ranges->items);
	*ranges = (struct ranges){ 0 };
}

void
ranges_add_new(struct ranges *ranges, const struct ranges *more)
{
	for (size_t i = 0, j; i < more->count; i++) {
		for (j = 0; j < ranges->count && !range_contains(&ranges->items[j], &more->items[i]); j++)
			continue;
		if (j == ranges->count)
			ranges_add(ranges, more->items[i]);
	}
}

static struct range
through_nat64(const struct range *ipv4)
{
	struct range range = range_of(RANGE_NAT64);

	memcpy(&range.address[range.bits / 8], ipv4->address, sizeof(struct in_addr));
	range.bits += ipv4->bits;
	return range;
}

/* Most of the host's addresses are closed already.  Leaving those out spares a reload when they come and go. */
void
ranges_closed_to_internet(const struct ranges *own, struct ranges *closed, struct ranges *translated)
{
	ranges_add_not_public(closed);
	ranges_add_new(closed, own);
	for (size_t i = 0; i < closed->count; i++)
		if (closed->items[i].family == AF_INET)
			ranges_add(translated, through_nat64(&closed->items[i]));
}

static int
parse_allowed(const char *entry, struct range *ret_range, struct abx_error *err)
{
	if (range_parse(entry, ret_range, err) < 0)
		return error_suggest(err, "Write entries like 10.1.2.3, 10.0.0.0/8:443, fd00::/8 or [fd00::1]:443.");
	if (lies_in(ret_range, "::ffff:0:0/96")) {
		error_set(err, ABX_CONFIG, "an IPv4-mapped address");
		return error_suggest(err, "Write it as IPv4.");
	}
	if (range_is_loopback(ret_range)) {
		error_set(err, ABX_CONFIG, "a sandbox has its own loopback, and never reaches the host's");
		return error_suggest(err, "Have the server listen on another address of the host, and allow that one.");
	}
	return 0;
}

int
ranges_parse_allowed(struct ranges *ranges, const char *list, struct abx_error *err)
{
	auto_free char *copy = xstrdup(list);
	struct range range;

	for (char *rest = copy, *entry; (entry = strsep(&rest, SEPARATORS)) != NULL;) {
		if (!is_set(entry))
			continue;
		if (ranges->count == ALLOWED_MAX)
			return error_set(err, ABX_CONFIG, "the option \"allow\" has over %d entries", ALLOWED_MAX);
		if (parse_allowed(entry, &range, err) < 0)
			return error_wrap(err, "bad entry \"%.80s\" in the option \"allow\"", entry);
		ranges_add(ranges, range);
	}
	return 0;
}
