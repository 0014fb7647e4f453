#include "plugins/guest/port.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "plugins/guest/tunnel.h"

static int
connect_to(const void *address, socklen_t len)
{
	auto_fd int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	return fd < 0 || connect(fd, (const struct sockaddr *)address, len) < 0 ? -1 : take_fd(&fd);
}

int
port_connect(struct job *job, struct abx_error *err)
{
	int64_t port;

	if (js_read(job->params, err, JS_FIELD("port", &port, .required = true, .min = 1, .max = UINT16_MAX)) < 0)
		return -1;

	/* A server that listens on "localhost" may have taken either address. */
	struct sockaddr_in v4 = {
		.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)
	};
	struct sockaddr_in6 v6 = {
		.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT
	};
	auto_fd int server = connect_to(&v4, sizeof(v4));
	if (server < 0 && (server = connect_to(&v6, sizeof(v6))) < 0)
		return error_set(err, ABX_CONNECTION, "nothing in the sandbox listens on port %d", (int)port);

	link_send_answer(&job->link, NULL, NULL);
	tunnel_join(job->link.fd, server);
	close_at(&job->link.fd);
	return 0;
}
