#include "plugins/guest/tether_process.h"

#include <bsd/sys/queue.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "epp/text.h"
#include "plugins/guest/gate.h"
#include "plugins/guest/mux.h"
#include "plugins/guest/poller.h"
#include "plugins/guest/tether.h"

#define TEND_PERIOD_S 30
#define IDLE_PERIODS_MAX 20
#define GREETING_ATTEMPTS 3
#define GREETING_PAUSE_US 100000

struct ports {
	LIST_ENTRY(ports) entry;
	char *socket;
	struct gates gates;
};

static struct {
	const struct tether_transport *transport;
	json_object *orders;
	const char *place, *folder, *name;
	struct abx_error failure; /* of the transport's configure */
	bool configured, place_is_gone;
	struct mux *mux;
	LIST_HEAD(, ports) ports;
	struct watcher listener, timer;
	int dir, idle_periods;
} tether;

/* Whoever is still queued at the socket starts another tether. */
static _Noreturn void
leave(void)
{
	unlinkat(tether.dir, tether.name, 0);
	_exit(0);
}

static void
leave_if_useless(void)
{
	if (tether.mux == NULL && (LIST_EMPTY(&tether.ports) || tether.place_is_gone))
		leave();
}

static void
on_broken(const char *)
{
	tether.mux = NULL;
	leave_if_useless();
	watcher_set_timer(&tether.timer, 1);
}

static int
await_greeting(struct stream *stream, struct abx_error *err)
{
	if (mux_await_greeting(stream, err) == 0)
		return 0;
	stream_close(stream);

	auto_free char *complaint = text_printable(stream->complaint, strlen(stream->complaint));
	auto_free char *failure = xstrdup(err->msg);
	return is_set(complaint) ? error_set(err, err->code, "%s: %s", failure, complaint) : -1;
}

/* A backend may still let a stream open while the sandbox ends, and can say so only a moment later. */
static int
open_stream(struct abx_error *err)
{
	static const struct mux_hooks hooks = { .broken = on_broken };

	if (!tether.configured) {
		*err = tether.failure;
		return -1;
	}
	for (int attempt = 1; tether.mux == NULL; attempt++) {
		struct stream stream = STREAM_NONE;

		if (tether.transport->open(tether.place, &stream, err) < 0) {
			tether.place_is_gone = err->code == ABX_NO_SANDBOX;
			stream_close(&stream);
			return -1;
		}
		if (await_greeting(&stream, err) == 0)
			tether.mux = mux_start(&stream, &hooks);
		else if (attempt == GREETING_ATTEMPTS || err->code != ABX_CONNECTION)
			return -1;
		else
			usleep(GREETING_PAUSE_US);
	}
	return 0;
}

/* This runs in a gate's process, which comes back to the tether as any caller does. */
static int
dial_for_gate(int dir, const char *socket)
{
	auto_json json_object *params = js_object(JS_STR("socket", socket));
	auto_link struct link link = { .fd = link_connect(dir, tether.name), .cancel_fd = -1 };
	struct abx_error err;
	auto_json json_object *connected = link.fd < 0 ? NULL : link_call(&link, "connect", params, &err);

	return connected != NULL ? take_fd(&link.fd) : -1;
}

static struct ports *
find_ports(const char *socket)
{
	struct ports *ports;

	LIST_FOREACH (ports, &tether.ports, entry)
		if (streq(ports->socket, socket))
			break;
	return ports;
}

static json_object *
open_port(const char *socket, json_object *params, struct abx_error *err)
{
	struct ports *ports = find_ports(socket);
	const char *provider_id, *sandbox_id;

	if (js_read(params, err, JS_FIELD("provider_id", &provider_id, .required = true),
		JS_FIELD("sandbox_id", &sandbox_id, .required = true)) < 0)
		return NULL;
	if (ports == NULL) {
		ports = xalloc(sizeof(*ports));
		ports->socket = xstrdup(socket);
		LIST_INSERT_HEAD(&tether.ports, ports, entry);
	}
	return gates_open(&ports->gates,
	    &(struct gate_route){ provider_id, sandbox_id, dial_for_gate, tether.dir, ports->socket }, params, err);
}

static void
close_ports(const char *socket)
{
	struct ports *ports = find_ports(socket);

	if (ports == NULL)
		return;
	LIST_REMOVE(ports, entry);
	gates_close(&ports->gates);
	free(ports->socket);
	free(ports);
}

static int
serve(struct link *link, struct abx_error *err)
{
	const char *method, *socket;
	json_object *params;
	auto_json json_object *request = link_receive_request(link, &method, &params, err);
	auto_json json_object *result = NULL;

	if (request == NULL || js_read(params, err, JS_FIELD("socket", &socket, .required = true)) < 0)
		return -1;
	if (strlen(socket) > MUX_NAME_MAX)
		return error_set(err, ABX_BAD_VALUE, "the socket's name is too long");
	if (streq(method, "ports.close"))
		close_ports(socket);
	else if (open_stream(err) < 0 ||
	    (streq(method, "ports.url") && (result = open_port(socket, params, err)) == NULL))
		return -1;
	link_send_answer(link, result, NULL);
	if (streq(method, "connect"))
		mux_open(tether.mux, take_fd(&link->fd), socket);
	return 0;
}

/* A caller is one of abx's own processes, and sends its request as it connects. */
static void
on_connection(struct watcher *listener, uint32_t)
{
	auto_link struct link link = { .fd = link_accept(listener->fd), .cancel_fd = -1 };
	struct abx_error err;

	if (link.fd < 0)
		return;
	tether.idle_periods = 0;
	if (serve(&link, &err) < 0) {
		/* Those who have waited for the same stream would only fail in the same way, one after another. */
		do {
			link_send_answer(&link, NULL, &err);
			close_at(&link.fd);
		} while (tether.mux == NULL && (link.fd = link_accept(listener->fd)) >= 0 &&
		    link_receive(&link, &(struct abx_error){ 0 }) >= 0);
	}
	leave_if_useless();
}

/* The review calls the tether as any provider does, so it runs in a grandchild that nobody waits for. */
static void
review_ports(void)
{
	struct ports *ports;
	pid_t child = fork();

	if (child != 0) {
		if (child > 0)
			waitpid(child, NULL, 0);
		return;
	}
	close_all_but(-1, -1);
	if (fork() == 0)
		LIST_FOREACH (ports, &tether.ports, entry)
			tether.transport->review_ports(tether.place, ports->socket);
	_exit(0);
}

static void
tend(struct watcher *timer, uint32_t)
{
	struct abx_error next_call_will_tell;

	watcher_set_timer(timer, TEND_PERIOD_S);
	if (faccessat(tether.dir, tether.name, F_OK, 0) < 0) /* the abx home was deleted */
		_exit(0);
	if (!LIST_EMPTY(&tether.ports)) {
		if (open_stream(&next_call_will_tell) == 0 && tether.transport->review_ports != NULL)
			review_ports();
	} else if (tether.mux != NULL && mux_is_idle(tether.mux) && ++tether.idle_periods > IDLE_PERIODS_MAX) {
		leave();
	}
	leave_if_useless();
}

static int
read_orders(struct abx_error *err)
{
	struct link provider = { .fd = STDIN_FILENO, .cancel_fd = -1 };
	json_object *params, *config = NULL;
	const char *method, *data_dir = "";

	tether.orders = link_receive_request(&provider, &method, &params, err);
	link_close(&provider);
	if (tether.orders == NULL || open("/dev/null", O_RDONLY) != STDIN_FILENO ||
	    js_read(params, err, JS_FIELD("config", &config), JS_FIELD("data_dir", &data_dir),
		JS_FIELD("folder", &tether.folder, .required = true), JS_FIELD("name", &tether.name, .required = true),
		JS_FIELD("place", &tether.place, .required = true)) < 0 ||
	    (tether.dir = open(tether.folder, O_PATH | O_CLOEXEC)) < 0)
		return -1;
	tether.configured = tether.transport->configure(config, data_dir, &tether.failure) == 0;
	return 0;
}

void
tether_main(int argc, char **argv, const struct tether_transport *transport)
{
	struct abx_error err;

	if (argc != 2 || !streq(argv[1], TETHER_ARGUMENT))
		return;
	if (fork() != 0)
		_exit(0);
	signal(SIGPIPE, SIG_IGN);
	fcntl(TETHER_LISTENER_FD, F_SETFD, FD_CLOEXEC);
	tether.transport = transport;
	if (read_orders(&err) < 0)
		_exit(1);

	poller_init();
	tether.listener = (struct watcher){ TETHER_LISTENER_FD, .ready = on_connection };
	tether.timer = (struct watcher){ -1, .ready = tend };
	watcher_want(&tether.listener, EPOLLIN);
	watcher_set_timer(&tether.timer, TEND_PERIOD_S);
	poller_run();
}
