#include "plugins/guest/uplink.h"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <sys/socket.h>

#include "epp/buf.h"

#define DNS_PORT 53
#define DUMP_PART_MAX (32 * KIB) /* the most that the kernel sends at once */

static void
note_route(struct uplink *uplink, const struct nlmsghdr *message)
{
	const struct rtmsg *route = NLMSG_DATA(message);
	struct range range = { .family = route->rtm_family, .bits = route->rtm_dst_len };
	unsigned *way_out = range.family == AF_INET ? &uplink->interface4 : &uplink->interface6, interface = 0;
	long left = (long)RTM_PAYLOAD(message);

	if (range.family != AF_INET && range.family != AF_INET6)
		return;
	for (const struct rtattr *field = RTM_RTA(route); RTA_OK(field, left); field = RTA_NEXT(field, left)) {
		if (field->rta_type == RTA_DST)
			memcpy(range.address, RTA_DATA(field), min_size(RTA_PAYLOAD(field), sizeof(range.address)));
		else if (field->rta_type == RTA_OIF)
			interface = *(const unsigned *)RTA_DATA(field);
		else if (field->rta_type == RTA_MULTIPATH)
			interface = ((const struct rtnexthop *)RTA_DATA(field))->rtnh_ifindex;
	}
	/* Unlike the list of addresses, this table has the whole ranges that a host answers for. */
	if (route->rtm_table == RT_TABLE_LOCAL)
		ranges_add(&uplink->own, range);
	else if (route->rtm_type == RTN_UNICAST && range.bits == 0 && *way_out == 0)
		*way_out = interface;
}

static int
dump_routes(struct uplink *uplink)
{
	struct {
		struct nlmsghdr head;
		struct rtmsg of_any_family;
	} request = { .head = { sizeof(request), RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP } };
	auto_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	auto_free struct nlmsghdr *part = xalloc(DUMP_PART_MAX);

	if (fd < 0 || write_all(fd, &request, sizeof(request)) < 0)
		return -1;
	for (ssize_t left; (left = read(fd, part, DUMP_PART_MAX)) > 0;) {
		for (struct nlmsghdr *message = part; NLMSG_OK(message, left); message = NLMSG_NEXT(message, left)) {
			if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR) {
				errno = -*(const int *)NLMSG_DATA(message);
				return errno == 0 ? 0 : -1;
			}
			note_route(uplink, message);
		}
	}
	return -1;
}

int
uplink_read(struct uplink *uplink, struct abx_error *err)
{
	return dump_routes(uplink) < 0 ? error_errno(err, ABX_CREATION, "cannot read the host's routes") : 0;
}

void
uplink_release(struct uplink *uplink)
{
	ranges_release(&uplink->own);
}

char *
uplink_public_addresses(struct abx_error *err)
{
	auto_uplink struct uplink uplink = { 0 };
	auto_ranges struct ranges closed = { 0 };
	struct buf list = { 0 };

	if (uplink_read(&uplink, err) < 0)
		return NULL;
	ranges_add_not_public(&closed);

	size_t first = closed.count;
	ranges_add_new(&closed, &uplink.own);
	for (size_t i = first; i < closed.count; i++)
		buf_printf(&list, "%s%s", i > first ? "," : "", range_format(&closed.items[i]).text);
	return buf_take(&list);
}

int
uplink_watch(void)
{
	struct sockaddr_nl changes = { .nl_family = AF_NETLINK, .nl_groups = RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE };
	auto_fd int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);

	return fd < 0 || bind(fd, (struct sockaddr *)&changes, sizeof(changes)) < 0 ? -1 : take_fd(&fd);
}

void
uplink_read_resolvers(struct ranges *resolvers)
{
	auto_free char *text = read_file_at(AT_FDCWD, "/etc/resolv.conf", MIB, NULL);
	struct abx_error skipped;
	struct range server;
	char address[64];

	for (char *rest = text, *line; (line = strsep(&rest, "\n")) != NULL;) {
		if (sscanf(line, "nameserver %63[^ \t\r#;/]", address) == 1 &&
		    range_parse(address, &server, &skipped) == 0) {
			server.port = DNS_PORT;
			ranges_add(resolvers, server);
		}
	}
}
