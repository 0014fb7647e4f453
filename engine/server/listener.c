#include "engine/server/listener.h"

#include <fcntl.h>
#include <netinet/tcp.h>

#include "engine/server/loop.h"

#define ACCEPTS_AT_ONCE 64
#define REST_MS 5

static const char refusal[] =
    "HTTP/1.1 429 Too Many Requests\r\nContent-Type: application/json\r\nRetry-After: " RETRY_AFTER_S "\r\n"
    "Connection: close\r\n\r\n"
    "{\"error\":{\"type\":\"QuotaExceededError\",\"code\":\"E2002\","
    "\"message\":\"the engine has no room for another connection\","
    "\"suggestion\":\"Close the streams that you no longer read, or wait.\",\"docs_url\":\"\"}}";

static struct {
	int fd;
	int reserve; /* given up to accept a client whom there is no descriptor for; then that client's, for a moment */
	struct watch readable, rest;
	bool (*admit)(int fd, const struct sockaddr_in *client);
} listener = { .fd = -1, .reserve = -1 };

int
listener_open(int port, struct abx_error *err)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)
	};
	auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0) {
		error_errno(err, ABX_INTERNAL, "cannot listen on 127.0.0.1:%d", port);
		return error_suggest(err, "Choose another --port, or leave it out for any free one.");
	}
	return take_fd(&fd);
}

/* Closing a socket with a request unread resets it, and the client might never see the refusal: so it lingers. */
static void
refuse(int fd)
{
	write_all(fd, refusal, strlen(refusal));
	shutdown(fd, SHUT_WR);
	close_at(&listener.reserve);
	listener.reserve = fd;
}

static void
on_readable(void *)
{
	watch_set(&listener.readable, true);
	for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
		struct sockaddr_in client;
		int fd = accept4(listener.fd, &client, &(socklen_t){ sizeof(client) }, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0 && listener.admit(fd, &client))
			continue;
		if (fd < 0 && (errno == EAGAIN || errno == ECONNABORTED))
			return;
		if (fd < 0) {
			close_at(&listener.reserve);
			fd = accept4(listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		}
		if (fd >= 0)
			refuse(fd);
		else
			listener.reserve = fcntl(listener.fd, F_DUPFD_CLOEXEC, 0);
		watch_stop(&listener.readable);
		timer_start(&listener.rest, REST_MS);
		return;
	}
}

int
listener_start(int fd, bool (*admit)(int fd, const struct sockaddr_in *client), struct abx_error *err)
{
	struct sockaddr_in address = { 0 };

	if (getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) < 0 ||
	    address.sin_family != AF_INET || address.sin_addr.s_addr != htonl(INADDR_LOOPBACK)) {
		error_set(err, ABX_CONFIG, "the engine listens only on 127.0.0.1, and was given another socket");
		return error_suggest(err, "Write ListenStream=127.0.0.1:PORT in its socket unit.");
	}
	fcntl(fd, F_SETFD, FD_CLOEXEC);
	fcntl(fd, F_SETFL, O_NONBLOCK);
	/* Connections inherit this.  Loopback has no congestion, and a host's default may pace each packet. */
	setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
	listener.fd = fd;
	listener.reserve = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	listener.admit = admit;
	timer_init(&listener.rest, on_readable, NULL);
	watch_init(&listener.readable, fd, EV_READ, on_readable, NULL);
	watch_set(&listener.readable, true);
	return ntohs(address.sin_port);
}

/* Closed, not shut down: the service manager may hold it too, and queue clients for the next engine. */
void
listener_stop(void)
{
	watch_stop(&listener.readable);
	watch_stop(&listener.rest);
	close_at(&listener.reserve);
	close_at(&listener.fd);
}
