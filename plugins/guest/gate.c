#include "plugins/guest/gate.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <nettle/memops.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "plugins/guest/link.h"
#include "plugins/guest/tunnel.h"

#define SECRET_HEADER "X-Abx-Port-Token"
#define HEAD_MAX (64 * KIB)
#define HEAD_TIMEOUT_S 10
#define CONNECTIONS_MAX 512
#define FAILURE_REST_US 10000

static void
die_with(pid_t parent)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
		_exit(1);
}

static bool
carries_secret(const char *head, const char *secret)
{
	const char *end = strstr(head, "\r\n\r\n"), *value = strcasestr(head, "\r\n" SECRET_HEADER ":");
	size_t len = strlen(secret);

	if (end == NULL || value == NULL || value > end)
		return false;
	value += strlen("\r\n" SECRET_HEADER ":");
	value += strspn(value, " \t");
	return strcspn(value, " \t\r") == len && memeql_sec(value, secret, len);
}

/* The request's body is read to its end, or the reset that it would cause could overtake the answer. */
static void
refuse(int client, const char *status, const char *reason)
{
	char ignored[16 * KIB];

	dprintf(client,
	    "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s\n", status,
	    strlen(reason) + 1, reason);
	shutdown(client, SHUT_WR);
	while (read(client, ignored, sizeof(ignored)) > 0)
		continue;
}

static void
admit(int client, int port, const char *secret, const struct gate_route *route)
{
	auto_json json_object *params = js_object(JS_INT("port", port));
	auto_link struct link guest = LINK_NONE;
	auto_buf struct buf head = { 0 };
	struct abx_error err;

	alarm(HEAD_TIMEOUT_S);
	while (
	    strstr(buf_text(&head), "\r\n\r\n") == NULL && head.len < HEAD_MAX && buf_read(&head, client, 16 * KIB) > 0)
		continue;
	if (!carries_secret(buf_text(&head), secret)) {
		refuse(client, "401 Unauthorized", "abx: send the header " SECRET_HEADER " that came with this URL");
		return;
	}
	if ((guest.fd = route->dial(route->dir, route->socket)) < 0) {
		refuse(client, "503 Service Unavailable", "the sandbox is paused or has ended");
		return;
	}

	auto_json json_object *connected = link_call(&guest, "port.connect", params, &err);
	if (connected == NULL) {
		refuse(client, "502 Bad Gateway", err.msg);
		return;
	}
	alarm(0);
	if (write_all(guest.fd, head.data, head.len) == 0)
		tunnel_join(client, guest.fd);
}

static void
interrupt_accept(int)
{
}

static _Noreturn void
be_gate(int listener, int port, const char *secret, struct gate_route route)
{
	pid_t gate = getpid();
	int connections = 0;

	/* A descriptor of its own, so that only a keeper holds its folder's lock. */
	route.dir = openat(route.dir, ".", O_PATH | O_CLOEXEC);
	close_all_but(listener, route.dir);
	prctl(PR_SET_NAME, "abx-gate");
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = interrupt_accept }, NULL);
	for (;;) {
		while (waitpid(-1, NULL, connections < CONNECTIONS_MAX ? WNOHANG : 0) > 0)
			connections--;

		auto_fd int client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		pid_t pid = client < 0 ? -1 : fork();
		if (pid == 0) {
			die_with(gate);
			close(listener);
			admit(client, port, secret, &route);
			_exit(0);
		}
		if (pid > 0)
			connections++;
		else if (errno != EINTR)
			usleep(FAILURE_REST_US);
	}
}

static int
start_gate(struct gate *gate, const char *secret, const struct gate_route *route)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t len = sizeof(address);
	auto_fd int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	pid_t owner = getpid();

	if (listener < 0 || bind(listener, (struct sockaddr *)&address, len) < 0 || listen(listener, SOMAXCONN) < 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &len) < 0 || (gate->pid = fork()) < 0)
		return -1;
	if (gate->pid == 0) {
		die_with(owner);
		be_gate(listener, gate->port, secret, *route);
	}
	gate->host_port = ntohs(address.sin_port);
	return 0;
}

json_object *
gates_open(struct gates *gates, const struct gate_route *route, json_object *params, struct abx_error *err)
{
	struct gate *gate = gates->items, *end = gates->items + gates->count;
	int64_t port;

	if (js_read(params, err, JS_FIELD("port", &port, .required = true, .min = 1, .max = UINT16_MAX)) < 0)
		return NULL;
	if (gates->count == 0)
		random_name(gates->secret, sizeof(gates->secret));
	while (gate < end && gate->port != port)
		gate++;
	if (gate == gates->items + GATES_MAX) {
		error_set(err, ABX_QUOTA, "the sandbox has URLs for %d ports already", GATES_MAX);
		error_suggest(err, "Use one of those ports again, or another sandbox.");
		return NULL;
	}
	if (gate == end) {
		gate->port = (int)port;
		if (start_gate(gate, gates->secret, route) < 0) {
			error_errno(err, ABX_NETWORK, "cannot listen on the host's loopback");
			return NULL;
		}
		gates->count++;
	}

	auto_free char *url = xformat("http://127.0.0.1:%d", gate->host_port);
	return js_object(JS_STR("url", url), JS_OWN("headers", js_object(JS_STR(SECRET_HEADER, gates->secret))),
	    JS_STR("provider_id", route->provider_id), JS_STR("sandbox_id", route->sandbox_id), JS_INT("port", port),
	    JS_STR("authentication_audience", "gateway"), JS_STR("path_mode", "prefix"));
}

void
gates_close(struct gates *gates)
{
	for (; gates->count > 0; gates->count--) {
		kill(gates->items[gates->count - 1].pid, SIGKILL);
		waitpid(gates->items[gates->count - 1].pid, NULL, 0);
	}
}
