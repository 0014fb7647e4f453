#include "plugins/guest/probe.h"

#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <stdio.h>

#include "epp/text.h"

#define PATIENCE_MS 500
#define TARGETS_MAX 16

/* A socket that is connecting, or -1 if the network has refused at once. */
static int
dial(const char *address, const char *port)
{
	int64_t number;

	if (!text_to_int(port, &number) || number < 1 || number > UINT16_MAX)
		errx(2, "%s is no port", port);

	struct sockaddr_in v4 = { AF_INET, .sin_port = htons(number) };
	struct sockaddr_in6 v6 = { AF_INET6, .sin6_port = htons(number) };
	bool is_v4 = inet_pton(AF_INET, address, &v4.sin_addr) == 1;
	if (!is_v4 && inet_pton(AF_INET6, address, &v6.sin6_addr) != 1)
		errx(2, "%s is no IP address", address);

	auto_fd int fd = socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, 0);
	if (fd < 0)
		err(1, "cannot make a socket");

	int status =
	    is_v4 ? connect(fd, (struct sockaddr *)&v4, sizeof(v4)) : connect(fd, (struct sockaddr *)&v6, sizeof(v6));
	return status == 0 || errno == EINPROGRESS ? take_fd(&fd) : -1;
}

void
probe_run(char *const *words, size_t count)
{
	struct pollfd attempts[TARGETS_MAX];
	size_t targets = count / 2, pending = 0;

	if (count % 2 != 0 || targets > TARGETS_MAX)
		errx(2, "give up to %d addresses, each with a port", TARGETS_MAX);
	for (size_t i = 0; i < targets; i++) {
		attempts[i] = (struct pollfd){ dial(words[2 * i], words[2 * i + 1]), .events = POLLOUT };
		pending += attempts[i].fd >= 0;
	}
	while (pending > 0 && poll(attempts, targets, PATIENCE_MS) > 0) {
		for (size_t i = 0; i < targets; i++) {
			if (attempts[i].revents == POLLOUT) {
				printf("open %s %s\n", words[2 * i], words[2 * i + 1]);
				exit(0);
			}
			if (attempts[i].revents != 0) {
				close_at(&attempts[i].fd);
				pending--;
			}
		}
	}
	puts("closed");
	exit(0);
}
