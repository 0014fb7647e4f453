/* Terminals.  What is typed is echoed, so each case waits for text that only running it gives. */
#include <poll.h>

#include "cli/contract/cases.h"
#include "cli/interrupt.h"
#include "cli/websocket.h"

#define NEEDS_TERMINALS (EPP_LIFECYCLE | EPP_PTY)
#define NEEDS_PIPED_TERMINALS (NEEDS_TERMINALS | EPP_PTY_PIPE | EPP_PROCESS_FEED)

static void
send_frame(struct websocket *terminal, bool is_text, const char *text)
{
	trial_note("> %s", js_print(trial_keep(js_string(text)), NULL));
	if (trial_open())
		websocket_queue(terminal, is_text, text, strlen(text));
}

/* Wait for this output, or with NULL for the close. */
static void
await_screen(struct websocket *terminal, const char *text)
{
	int64_t deadline = monotonic_ms() + (int64_t)rig.patience_s * 1000, left_ms;
	struct abx_error err;
	bool found = false;

	while (trial_open() && !found && !terminal->closed && (left_ms = deadline - monotonic_ms()) > 0) {
		struct pollfd fds[] = {
			{ .fd = terminal->fd,
			    .events = (short)(POLLIN | (websocket_has_unsent(terminal) ? POLLOUT : 0)) },
			{ .fd = interrupt_fd(), .events = POLLIN },
		};

		poll(fds, countof(fds), (int)left_ms);
		if (interrupt_check(&err) < 0 || websocket_work(terminal, &err) < 0)
			trial_error(&err);
		found = text != NULL ? strstr(buf_text(&terminal->received), text) != NULL : terminal->closed;
	}
	trial_note("< %s", js_print(trial_keep(js_string(buf_text(&terminal->received))), NULL));
	if (terminal->closed)
		trial_note("< close %d %s", terminal->close_code, buf_text(&terminal->close_reason));
	CHECK(found, "the terminal did not %s%s", text != NULL ? "show " : "close", text != NULL ? text : "");
	terminal->received.len = 0;
}

static void
type_and_await(struct websocket *terminal, const char *keys, const char *text)
{
	send_frame(terminal, false, keys);
	await_screen(terminal, text);
}

/* The shell keeps no history, since its home may be the user's. */
static void
open_terminal(struct websocket *terminal)
{
	const char *route =
	    rig_has(NEEDS_PIPED_TERMINALS) ? "/terminal?cols=91&rows=27&shell=/bin/sh" : "/terminal?cols=91&rows=27";
	const struct connection *connection = box_connection();
	struct abx_error err;

	trial_note("> GET %s", route);
	if (connection != NULL && websocket_open(terminal, connection, route, &err) < 0)
		trial_error(&err);
	type_and_await(terminal, "unset HISTFILE; [ -t 0 ] && [ -t 1 ] && echo tty-$((6 * 7))\n", "tty-42");
}

static void
test_terminal_runs_a_shell(void)
{
	auto_websocket struct websocket terminal = { .fd = -1 };

	open_terminal(&terminal);
	type_and_await(&terminal, "exit\n", NULL);
	CHECK(terminal.close_code == WEBSOCKET_NORMAL, "the terminal failed: %s", buf_text(&terminal.close_reason));
}

static void
test_terminal_resizes(void)
{
	auto_websocket struct websocket terminal = { .fd = -1 };

	open_terminal(&terminal);
	type_and_await(&terminal, "stty size\n", "27 91");
	send_frame(&terminal, true, "{\"type\":\"resize\",\"cols\":113,\"rows\":39}");
	type_and_await(&terminal, "stty size\n", "39 113");
}

static void
test_terminal_ctrl_c_interrupts(void)
{
	auto_websocket struct websocket terminal = { .fd = -1 };

	open_terminal(&terminal);
	type_and_await(&terminal,
	    "/bin/sh -c 'trap \"echo int-$((6 * 7)); exit\" INT; echo up-$((6 * 7)); read -r line'\n", "up-42");
	type_and_await(&terminal, "\003", "int-42");
}

static void
test_terminal_tells_the_exit_code(void)
{
	auto_websocket struct websocket terminal = { .fd = -1 };

	open_terminal(&terminal);
	type_and_await(&terminal, "exit 6\n", NULL);
	CHECK(streq(buf_text(&terminal.close_reason), "exit 6"), "the close does not say \"exit 6\"");
}

static void
test_terminal_hangs_up_with_its_client(void)
{
	auto_websocket struct websocket terminal = { .fd = -1 };

	open_terminal(&terminal);
	type_and_await(&terminal, "echo $$ >shell.pid; echo up-$((6 * 7))\n", "up-42");
	close_at(&terminal.fd);
	trial_note("- the client hangs up");
	CHECK_SOON(member_is(box_run("read -r pid <shell.pid && ! kill -0 $pid"), "exit_code", "0"),
	    "the terminal's shell outlives its client");
}

const struct contract_case terminal_cases[] = {
	REQUIRED(test_terminal_runs_a_shell, NEEDS_TERMINALS),
	REQUIRED(test_terminal_resizes, NEEDS_TERMINALS),
	PROMISED(test_terminal_ctrl_c_interrupts, NEEDS_TERMINALS),
	PROMISED(test_terminal_tells_the_exit_code, NEEDS_PIPED_TERMINALS),
	PROMISED(test_terminal_hangs_up_with_its_client, NEEDS_TERMINALS | NEEDS_COMMANDS),
	{ 0 },
};
