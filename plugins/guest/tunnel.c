#include "plugins/guest/tunnel.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "epp/buf.h"

#define BLOCK_SIZE (64 * KIB)

struct direction {
	int from, to;
	struct buf block;
	size_t sent;
	bool ended;
};

static struct pollfd
next_wait(const struct direction *way)
{
	if (way->sent < way->block.len)
		return (struct pollfd){ .fd = way->to, .events = POLLOUT };
	return (struct pollfd){ .fd = way->ended ? -1 : way->from, .events = POLLIN };
}

/* A side that stops taking bytes may still have its answer to give, so only a failed read ends both ways. */
static int
advance(struct direction *way)
{
	ssize_t len;

	if (way->sent == way->block.len) {
		way->sent = way->block.len = 0;
		if ((len = buf_read(&way->block, way->from, BLOCK_SIZE)) < 0)
			return errno == EAGAIN ? 0 : -1;
		if ((way->ended = len == 0))
			shutdown(way->to, SHUT_WR);
	}
	if (way->ended)
		return 0;
	if ((len = write(way->to, way->block.data + way->sent, way->block.len - way->sent)) >= 0) {
		way->sent += len;
	} else if (errno != EAGAIN) {
		way->sent = way->block.len;
		way->ended = true;
	}
	return 0;
}

void
tunnel_join(int a, int b)
{
	struct direction ways[] = { { .from = a, .to = b }, { .from = b, .to = a } };
	int status = 0;

	for (int i = 0; i < 2; i++) {
		fcntl(ways[i].from, F_SETFL, O_NONBLOCK);
		setsockopt(ways[i].from, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	}
	while (status == 0 && !(ways[0].ended && ways[1].ended)) {
		struct pollfd fds[] = { next_wait(&ways[0]), next_wait(&ways[1]) };

		poll(fds, countof(fds), -1);
		for (int i = 0; i < 2 && status == 0; i++)
			if (fds[i].revents != 0)
				status = advance(&ways[i]);
	}
	buf_release(&ways[0].block);
	buf_release(&ways[1].block);
}
