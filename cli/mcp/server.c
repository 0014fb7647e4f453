#include "cli/mcp/server.h"

#include <bsd/sys/queue.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "cli/interrupt.h"
#include "cli/mcp/protocol.h"

#define MESSAGE_MAX (64 * MIB)
#define READ_SIZE (256 * KIB)
#define RUNNING_MAX 64 /* further calls wait */

/* After the end of stdin.  A client sends SIGTERM two seconds later, and the sandboxes have yet to be deleted. */
#define LAST_ANSWERS_MS 1000

struct pending {
	TAILQ_ENTRY(pending) entry;
	struct mcp_message message;
	struct worker worker;
	int ended_fd;
	bool started, cancelled;
	atomic_bool ended;
};

struct server {
	const struct mcp_options *options;
	struct lines input;
	bool skips_line;    /* which is too long */
	int64_t give_up_ms; /* set when stdin ends */
	bool client_left;

	TAILQ_HEAD(, pending) calls; /* oldest first */
	size_t running;
	int ended_fd; /* readable when a call has ended */
};

static void
send_reply(struct server *server, json_object *consumed)
{
	auto_buf struct buf line = { 0 };

	js_write(&line, consumed);
	buf_add_text(&line, "\n");
	js_release(&consumed);
	if (!server->client_left && interruptible_write(STDOUT_FILENO, line.data, line.len) < 0)
		server->client_left = true;
}

static void
run_call(void *arg)
{
	struct pending *pending = arg;

	tools_run(&pending->message.call);
	pending->ended = true;
	eventfd_write(pending->ended_fd, 1);
}

static bool
must_wait(const struct server *server, const struct pending *pending)
{
	for (const struct pending *earlier = TAILQ_FIRST(&server->calls); earlier != pending;
	     earlier = TAILQ_NEXT(earlier, entry))
		if (code_must_wait(&pending->message.call, &earlier->message.call))
			return true;
	return false;
}

static void
start_calls(struct server *server)
{
	struct pending *pending;
	struct abx_error err;

	TAILQ_FOREACH (pending, &server->calls, entry) {
		if (server->running == RUNNING_MAX)
			return;
		if (pending->started || must_wait(server, pending))
			continue;
		pending->started = true;
		server->running++;
		if (worker_start(&pending->worker, run_call, pending, &err) == 0)
			continue;
		call_say_error(&pending->message.call, &err);
		pending->ended = true;
		eventfd_write(server->ended_fd, 1);
	}
}

static void
drop_call(struct server *server, struct pending *pending)
{
	worker_stop(&pending->worker);
	server->running -= pending->started;
	TAILQ_REMOVE(&server->calls, pending, entry);
	protocol_release(&pending->message);
	free(pending);
}

static void
answer_ended_calls(struct server *server)
{
	struct pending *pending, *next;

	eventfd_read(server->ended_fd, &(eventfd_t){ 0 });
	TAILQ_FOREACH_SAFE (pending, &server->calls, entry, next) {
		if (!pending->ended)
			continue;
		if (!pending->cancelled)
			send_reply(server, protocol_call_reply(&pending->message));
		drop_call(server, pending);
	}
}

static void
cancel_call(struct server *server, json_object *id)
{
	struct pending *pending, *next;

	TAILQ_FOREACH_SAFE (pending, &server->calls, entry, next) {
		if (!streq(js_print(pending->message.id, NULL), js_print(id, NULL)))
			continue;
		pending->cancelled = true;
		if (pending->started)
			worker_interrupt(&pending->worker);
		else
			drop_call(server, pending);
	}
}

static void
handle_line(struct server *server, const char *line, size_t len)
{
	if (strspn(line, " \t\r") == len)
		return;

	struct mcp_message message = protocol_read(server->options, line, len);
	if (message.call.tool != NULL) {
		struct pending *pending = xalloc(sizeof(*pending));

		pending->message = message;
		pending->ended_fd = server->ended_fd;
		TAILQ_INSERT_TAIL(&server->calls, pending, entry);
		return;
	}
	if (message.reply != NULL)
		send_reply(server, take(&message.reply));
	if (message.cancelled != NULL)
		cancel_call(server, message.cancelled);
	protocol_release(&message);
}

static void
read_input(struct server *server)
{
	struct lines *input = &server->input;
	ssize_t received = buf_read(&input->pending, STDIN_FILENO, READ_SIZE);
	size_t len;

	if (received == 0 || (received < 0 && errno != EAGAIN)) {
		buf_add_text(&input->pending, "\n");
		server->give_up_ms = monotonic_ms() + LAST_ANSWERS_MS;
	}
	for (const char *line; (line = lines_next(input, &len)) != NULL; server->skips_line = false)
		if (!server->skips_line)
			handle_line(server, line, len);
	if (input->pending.len > MESSAGE_MAX && !server->skips_line) {
		server->skips_line = true;
		send_reply(server, protocol_refusal(NULL, MCP_BAD_REQUEST, "the message is over the limit of 64 MiB"));
	}
	if (server->skips_line) {
		buf_release(&input->pending);
		*input = (struct lines){ 0 };
	}
}

/* False once the server is to end. */
static bool
take_turn(struct server *server)
{
	bool reads = server->give_up_ms == 0;
	int64_t left_ms = reads ? -1 : server->give_up_ms - monotonic_ms();
	struct pollfd fds[] = {
		{ .fd = interrupt_fd(), .events = POLLIN },
		{ .fd = server->ended_fd, .events = POLLIN },
		{ .fd = reads ? STDIN_FILENO : -1, .events = POLLIN },
	};

	if (server->client_left || (!reads && (left_ms <= 0 || TAILQ_EMPTY(&server->calls))))
		return false;
	if (poll(fds, countof(fds), (int)left_ms) < 0)
		return errno == EINTR;
	if (fds[0].revents != 0)
		return false;
	if (fds[1].revents != 0)
		answer_ended_calls(server);
	if (fds[2].revents != 0)
		read_input(server);
	start_calls(server);
	return true;
}

int
server_run(const struct mcp_options *options, struct abx_error *err)
{
	auto_fd int ended_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	struct server server = { options, .ended_fd = ended_fd };
	struct pending *pending, *next;

	if (ended_fd < 0)
		return error_errno(err, ABX_INTERNAL, "eventfd");
	TAILQ_INIT(&server.calls);
	while (take_turn(&server))
		continue;
	TAILQ_FOREACH (pending, &server.calls, entry)
		worker_interrupt(&pending->worker);
	TAILQ_FOREACH_SAFE (pending, &server.calls, entry, next)
		drop_call(&server, pending);
	buf_release(&server.input.pending);
	return 0;
}
