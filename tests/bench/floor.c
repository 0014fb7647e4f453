/*
 * Usage: floor BODY
 *
 * The least that any HTTP server can do: for each read, one write of the same answer.  It parses nothing and has no
 * plugin, so no engine can be faster.  It prints its port.
 */
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "epp/util.h"

static void
watch(int poller, int fd)
{
	if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN, .data.fd = fd }) < 0)
		err(1, "epoll_ctl");
}

static int
listen_on_loopback(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) < 0)
		err(1, "listen");
	dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));
	return fd;
}

int
main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: floor BODY");

	auto_free char *answer =
	    xformat("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
		strlen(argv[1]), argv[1]);
	int listener = listen_on_loopback(), poller = epoll_create1(0);
	struct epoll_event events[128];
	char request[4 * KIB];

	watch(poller, listener);
	for (int count; (count = epoll_wait(poller, events, countof(events), -1)) > 0;) {
		for (int i = 0; i < count; i++) {
			int fd = events[i].data.fd;

			if (fd == listener)
				watch(poller, accept(listener, NULL, NULL));
			else if (recv(fd, request, sizeof(request), 0) <= 0 ||
			    send(fd, answer, strlen(answer), MSG_NOSIGNAL) < 0)
				close(fd);
		}
	}
	err(1, "epoll_wait");
}
