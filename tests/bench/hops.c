/*
 * Usage: hops PORT PATH COUNT
 *
 * The least that a client, an engine and a provider can do for a cloud's command: three processes pass one empty POST
 * to an instant server, and its answer back, and look at neither.  It prints what e2b_peer.py does.
 */
#include <bsd/stdlib.h>
#include <err.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>

#include "epp/util.h"

/* Where a process writes, and where it reads the answer. */
struct link {
	int out, in;
};

static char block[16 * KIB];

static double
seconds(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int
dial(in_port_t port)
{
	struct sockaddr_in address = { AF_INET, port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "connect");
	return fd;
}

static bool
pass(int from, int to)
{
	ssize_t len = read(from, block, sizeof(block));

	return len > 0 && write_all(to, block, len) == 0;
}

/* A process between near, whose other end is ours, and far.  It ends when we hang up. */
static struct link
add_hop(struct link ours, struct link near, struct link far)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid == 0) {
		close(ours.out);
		while (pass(near.in, far.out) && pass(far.in, near.out))
			continue;
		_exit(0);
	}
	close(far.out);
	return ours;
}

static struct link
add_provider(struct link server)
{
	int down[2], up[2];

	if (pipe(down) < 0 || pipe(up) < 0)
		err(1, "pipe");
	return add_hop((struct link){ down[1], up[0] }, (struct link){ up[1], down[0] }, server);
}

static struct link
add_engine(struct link provider)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	auto_fd int listener = socket(AF_INET, SOCK_STREAM, 0);

	if (bind(listener, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(listener, 1) < 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) < 0)
		err(1, "listen");

	int ours = dial(address.sin_port), theirs = accept(listener, NULL, NULL);
	return add_hop((struct link){ ours, ours }, (struct link){ theirs, theirs }, provider);
}

static double
cpu_of_all(void)
{
	struct rusage hops;

	while (wait(NULL) > 0)
		continue;
	getrusage(RUSAGE_CHILDREN, &hops);
	return (double)(hops.ru_utime.tv_sec + hops.ru_stime.tv_sec) +
	    (double)(hops.ru_utime.tv_usec + hops.ru_stime.tv_usec) / 1e6 + seconds(CLOCK_PROCESS_CPUTIME_ID);
}

int
main(int argc, char **argv)
{
	size_t count = argc == 4 ? strtonum(argv[3], 1, INT32_MAX, NULL) : 0;

	if (count == 0)
		errx(2, "usage: hops PORT PATH COUNT");

	auto_free char *request = xformat("POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}", argv[2]);
	auto_free double *samples = xalloc(count * sizeof(*samples));
	double cpu_before = seconds(CLOCK_PROCESS_CPUTIME_ID);
	int server = dial(htons(strtonum(argv[1], 1, UINT16_MAX, NULL)));
	struct link engine = add_engine(add_provider((struct link){ server, server }));

	for (size_t i = 0; i < count; i++) {
		double start = seconds(CLOCK_MONOTONIC);

		if (write_all(engine.out, request, strlen(request)) < 0 || read(engine.in, block, sizeof(block)) <= 0 ||
		    !has_prefix(block, "HTTP/1.1 200"))
			errx(1, "the server did not answer");
		samples[i] = seconds(CLOCK_MONOTONIC) - start;
	}
	close(engine.out);
	printf("%.9f", (cpu_of_all() - cpu_before) / (double)count);
	for (size_t i = 0; i < count; i++)
		printf(" %.9f", samples[i]);
	return 0;
}
