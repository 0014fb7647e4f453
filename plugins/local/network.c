#include "plugins/local/network.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "epp/tree.h"
#include "plugins/guest/uplink.h"
#include "plugins/local/firewall.h"
#include "plugins/local/helper.h"

/* From the ranges for documentation, so that they hide no real address, and tell nothing of the host. */
#define ADDRESS4 "203.0.113.254"
#define GATEWAY4 "203.0.113.253"
#define ADDRESS6 "2001:db8:ab::2"
#define GATEWAY6 "fe80::1"
#define STUB4 GATEWAY4
#define STUB6 "2001:db8:ab::53"

static struct {
	struct helper_place place;
	struct firewall firewall;
	char *rules; /* as loaded */
	struct helper pasta;
	char interface[IF_NAMESIZE];
	bool ipv6, stub4, stub6;
	int events, routes;
} network = { .events = -1 };

static void
use_resolver(struct range server, struct ranges *openings, struct buf *conf)
{
	ranges_add(openings, server);
	buf_printf(conf, "nameserver %s\n", range_format(&server).text);
}

/* The root may come from a layer, whose symlinks must not lead this process to the host's files. */
static int
write_resolv_conf(pid_t guest, const char *text)
{
	auto_free char *path = xformat("/proc/%d/root", guest);
	auto_fd int root = open(path, O_PATH | O_CLOEXEC);
	auto_fd int etc = root < 0 ? -1 : tree_open_in_root(root, "etc", O_PATH | O_DIRECTORY);

	return etc < 0 ? -1 : write_file_at(etc, "resolv.conf", O_CREAT | O_NOFOLLOW, 0644, text);
}

/*
 * The sandbox asks the host's resolvers itself.  One on the host's loopback is reached through pasta, which can
 * stand in only for the first of each family, and in old versions only over UDP.
 */
static int
set_up_dns(pid_t guest, struct abx_error *err)
{
	auto_ranges struct ranges servers = { 0 };
	auto_buf struct buf conf = { 0 };
	bool seen[2] = { false, false };

	uplink_read_resolvers(&servers);
	for (size_t i = 0; i < servers.count; i++) {
		struct range server = servers.items[i];
		bool is_ipv6 = server.family == AF_INET6;

		if (!range_is_loopback(&server)) {
			use_resolver(server, &network.firewall.allowed, &conf);
		} else if (!seen[is_ipv6]) {
			use_resolver(
			    range_of(is_ipv6 ? "[" STUB6 "]:53" : STUB4 ":53"), &network.firewall.allowed_udp, &conf);
			*(is_ipv6 ? &network.stub6 : &network.stub4) = true;
		}
		seen[is_ipv6] = true;
	}
	buf_add_text(&conf, "options edns0\n");
	if (write_resolv_conf(guest, buf_text(&conf)) < 0)
		return error_errno(err, ABX_CREATION, "cannot write the sandbox's /etc/resolv.conf");
	return 0;
}

/* pasta offers a wider window than it can buffer and drops the excess, which stalls a fast upload for seconds. */
static int
cap_send_buffers(void)
{
	return write_file_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_wmem", 0, 0, "4096 16384 262144");
}

static int
load_rules(const struct uplink *uplink, struct abx_error *err)
{
	auto_free char *rules = firewall_script(&network.firewall, &uplink->own);
	auto_helper struct helper nft = { 0 };

	if (network.rules != NULL && streq(rules, network.rules))
		return 0;

	auto_fd int script = memfd_create("rules", MFD_CLOEXEC);
	if (script < 0 || write_all(script, rules, strlen(rules)) < 0 || lseek(script, 0, SEEK_SET) < 0)
		return error_errno(err, ABX_CREATION, "cannot write the rules for nft");

	struct helper_task task = { JS_CHOICES("nft", "-f", "-"), "nftables", script, .joins_network = true,
		.prepare = cap_send_buffers };
	int status = helper_start(&nft, &network.place, &task, err) < 0 ? -1 : helper_await(&nft, err);
	if (status != 0)
		return status < 0 ? -1 : error_set(err, ABX_CREATION, "nft did not confirm the rules");
	free(network.rules);
	network.rules = take(&rules);
	return 0;
}

static void
add_words(struct strv *argv, const char *const *words)
{
	while (*words != NULL)
		strv_push(argv, xstrdup(*words++));
}

/* A new pasta closes all descriptors but the standard three, so its namespace and its pid file are two of those. */
static int
start_pasta(struct abx_error *err)
{
	auto_strv struct strv argv = { 0 };

	add_words(&argv,
	    JS_CHOICES("pasta", "--foreground", "--quiet", "--log-file", "/dev/null", "--pid", "/proc/self/fd/1",
		"--netns", "/proc/self/fd/0", "--no-netns-quit"));
	add_words(&argv,
	    JS_CHOICES(
		"--no-map-gw", "--tcp-ports", "none", "--udp-ports", "none", "--tcp-ns", "none", "--udp-ns", "none"));
	add_words(&argv,
	    JS_CHOICES("--config-net", "--no-dhcp", "--no-dhcpv6", "--interface", network.interface, "--ns-ifname",
		"eth0", "--mtu", FIREWALL_MTU, "--mac-addr", "02:00:00:00:00:01", "--address", ADDRESS4, "--netmask",
		"30", "--gateway", GATEWAY4));
	add_words(
	    &argv, network.ipv6 ? JS_CHOICES("--address", ADDRESS6, "--gateway", GATEWAY6) : JS_CHOICES("--ipv4-only"));
	if (network.stub4)
		add_words(&argv, JS_CHOICES("--dns-forward", STUB4));
	if (network.stub6)
		add_words(&argv, JS_CHOICES("--dns-forward", STUB6));

	struct helper_task task = { (const char *const *)argv.items, "passt", .input = network.place.net_namespace };
	return helper_start(&network.pasta, &network.place, &task, err);
}

static int
watch(int fd, uint32_t events, struct abx_error *err)
{
	if (epoll_ctl(network.events, EPOLL_CTL_ADD, fd, &(struct epoll_event){ events, { .fd = fd } }) < 0)
		return error_errno(err, ABX_CREATION, "cannot watch the network");
	return 0;
}

/* pasta writes its pid once the interface is up.  Its end shows as a hang-up of the same pipe. */
static int
await_pasta(struct abx_error *err)
{
	int status = helper_await(&network.pasta, err);

	if (status == 0)
		return error_set(err, ABX_CREATION, "pasta ended at once");
	return status < 0 ? -1 : watch(network.pasta.output, 0, err);
}

static int
open_namespace(pid_t guest, const char *kind)
{
	auto_free char *path = xformat("/proc/%d/ns/%s", guest, kind);

	return open(path, O_RDONLY | O_CLOEXEC);
}

/* pasta has IPv6 only if this interface does, while it has IPv4 with any. */
static int
choose_interface(const struct uplink *uplink, struct abx_error *err)
{
	network.ipv6 = uplink->interface6 != 0 || network.stub6;
	if (if_indextoname(uplink->interface6 != 0 ? uplink->interface6 : uplink->interface4, network.interface) !=
	    NULL)
		return 0;
	error_set(err, ABX_CREATION, "the host has no default route");
	return error_suggest(err, "Connect the host to a network, or leave the options \"network\" and \"allow\" out.");
}

static int
connect_sandbox(json_object *order, pid_t guest, struct abx_error *err)
{
	auto_uplink struct uplink uplink = { 0 };
	const char *reach, *allow = NULL, *path;

	if (js_read(order, err, JS_FIELD("reach", &reach, .required = true, .choices = REACH_NAMES),
		JS_FIELD("allow", &allow), JS_FIELD("path", &path, .required = true)) < 0 ||
	    ranges_parse_allowed(&network.firewall.allowed, allow, err) < 0)
		return -1;
	network.firewall.reach = list_index(REACH_NAMES, reach);
	network.place.path = xstrdup(path);
	if ((network.place.user_namespace = open_namespace(guest, "user")) < 0 ||
	    (network.place.net_namespace = open_namespace(guest, "net")) < 0 ||
	    (network.events = epoll_create1(EPOLL_CLOEXEC)) < 0 || (network.routes = uplink_watch()) < 0)
		return error_errno(err, ABX_CREATION, "cannot open its namespaces");
	if ((network.firewall.reach == REACH_INTERNET && watch(network.routes, EPOLLIN, err) < 0) ||
	    /* With only listed addresses there is no DNS, since a query can carry data to anyone. */
	    (network.firewall.reach != REACH_NONE && set_up_dns(guest, err) < 0) || uplink_read(&uplink, err) < 0 ||
	    choose_interface(&uplink, err) < 0)
		return -1;
	/* The two can start side by side, as nothing in the sandbox sends yet. */
	return start_pasta(err) < 0 || load_rules(&uplink, err) < 0 ? -1 : await_pasta(err);
}

int
network_start(json_object *order, pid_t guest, uid_t user, struct abx_error *err)
{
	network.place.user = user;
	if (order != NULL && connect_sandbox(order, guest, err) < 0)
		return error_wrap(err, "cannot give the sandbox a network");
	return 0;
}

int
network_fd(void)
{
	return network.events;
}

int
network_tend(struct abx_error *err)
{
	auto_uplink struct uplink uplink = { 0 };
	struct epoll_event event;
	char change;

	if (epoll_wait(network.events, &event, 1, 0) != 1)
		return 0;
	/* The routes are read anew, so what changed does not matter, nor whether news of it was lost. */
	while (read(network.routes, &change, 1) > 0 || errno == ENOBUFS)
		continue;
	if (uplink_read(&uplink, err) < 0 || load_rules(&uplink, err) < 0)
		return -1;
	if (event.data.fd == network.routes)
		return 0;
	/* Closing would not unregister it: the keeper's other children have copies. */
	epoll_ctl(network.events, EPOLL_CTL_DEL, network.pasta.output, NULL);
	helper_stop(&network.pasta);
	return choose_interface(&uplink, err) < 0 || start_pasta(err) < 0 ? -1 : await_pasta(err);
}

void
network_stop(void)
{
	helper_stop(&network.pasta);
}
