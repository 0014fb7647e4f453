/* abx sandbox attach: this terminal, joined to one in the sandbox. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/interrupt.h"
#include "cli/job.h"
#include "cli/websocket.h"
#include "epp/text.h"

#define END_OF_FILE_REPEAT_MS 250
#define END_OF_FILE_KEY "\x04"

static struct winsize
window_size(void)
{
	struct winsize size = { 0 };

	if ((ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0) ||
	    size.ws_col == 0 || size.ws_row == 0)
		return (struct winsize){ .ws_col = 80, .ws_row = 24 };
	return size;
}

static void
send_size(struct websocket *websocket, int window_signal)
{
	struct signalfd_siginfo info;

	if (read(window_signal, &info, sizeof(info)) < 0)
		return;

	struct winsize size = window_size();
	auto_json json_object *message =
	    js_object(JS_STR("type", "resize"), JS_INT("cols", size.ws_col), JS_INT("rows", size.ws_row));
	const char *text = js_print(message, NULL);
	websocket_queue(websocket, true, text, strlen(text));
}

/* False at the end of stdin, which the shell hears as Ctrl-D. */
static bool
send_keys(struct websocket *websocket)
{
	char keys[16 * KIB];
	ssize_t len = read(STDIN_FILENO, keys, sizeof(keys));

	if (len < 0 && (errno == EAGAIN || errno == EINTR))
		return true;
	websocket_queue(websocket, false, len > 0 ? keys : END_OF_FILE_KEY, len > 0 ? len : 1);
	return len > 0;
}

static int
converse(struct websocket *websocket, int window_signal, struct abx_error *err)
{
	enum { SOCKET, KEYS, WINDOW, INTERRUPT };
	bool typing = true;

	while (!websocket->closed) {
		bool sending = websocket_has_unsent(websocket);
		struct pollfd fds[] = {
			[SOCKET] = { .fd = websocket->fd, .events = (short)(POLLIN | (sending ? POLLOUT : 0)) },
			[KEYS] = { .fd = typing && !sending ? STDIN_FILENO : -1, .events = POLLIN },
			[WINDOW] = { .fd = window_signal, .events = POLLIN },
			[INTERRUPT] = { .fd = interrupt_fd(), .events = POLLIN },
		};

		int ready = poll(fds, countof(fds), typing || sending ? -1 : END_OF_FILE_REPEAT_MS);

		if (ready < 0)
			continue;
		/* One Ctrl-D ends one reader, and is lost if it comes while the shell sets its terminal up. */
		if (ready == 0)
			websocket_queue(websocket, false, END_OF_FILE_KEY, 1);
		if (fds[INTERRUPT].revents != 0)
			return interrupt_check(err);
		if (fds[WINDOW].revents != 0)
			send_size(websocket, window_signal);
		if (fds[KEYS].revents != 0)
			typing = send_keys(websocket);

		int status = websocket_work(websocket, err);
		if (interruptible_write(STDOUT_FILENO, websocket->received.data, websocket->received.len) < 0)
			return error_errno(err, ABX_INTERNAL, "cannot write to stdout");
		websocket->received.len = 0;
		if (status < 0)
			return -1;
	}
	return 0;
}

static int
converse_raw(struct websocket *websocket, int window_signal, struct abx_error *err)
{
	struct termios saved;
	bool is_terminal = tcgetattr(STDIN_FILENO, &saved) == 0;

	if (is_terminal) {
		struct termios raw = saved;

		cfmakeraw(&raw);
		tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
	}

	int status = converse(websocket, window_signal, err);
	if (is_terminal)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &saved);
	return status;
}

static int
watch_window(void)
{
	sigset_t window;

	sigemptyset(&window);
	sigaddset(&window, SIGWINCH);
	sigprocmask(SIG_BLOCK, &window, NULL);
	return signalfd(-1, &window, SFD_CLOEXEC);
}

static int
handle_attach(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	auto_websocket struct websocket websocket = { .fd = -1 };
	auto_fd int window_signal = watch_window();
	struct winsize size = window_size();
	auto_free char *shell = http_escape(flag_text(inv, "shell", ""));
	auto_free char *route = xformat("/terminal?cols=%d&rows=%d&shell=%s", size.ws_col, size.ws_row, shell);
	int64_t exit_code;

	if (connection_open(&connection, inv, operand(inv, 0), err) < 0 ||
	    websocket_open(&websocket, &connection, route, err) < 0 || converse_raw(&websocket, window_signal, err) < 0)
		return -1;

	const char *reason = buf_text(&websocket.close_reason);
	if (websocket.close_code != WEBSOCKET_NORMAL)
		return error_set(err, ABX_EXECUTION, "the terminal was closed: %s", reason);
	return has_prefix(reason, "exit ") && text_to_int(reason + strlen("exit "), &exit_code)
	    ? job_exit_status(exit_code)
	    : 0;
}

#define ATTACH(word, text) \
	{ \
		.name = (word), .summary = (text), \
		.details = "Every key goes to the sandbox, Ctrl-C too. Leave with `exit`; abx exits with the shell's " \
			   "status.", \
		ID_OPERAND, \
		.flags = FLAGS(FLAG("shell", 0, FLAG_TEXT, "PATH", "The program to run (default: /bin/bash)")), \
		.handler = handle_attach, \
	}

const struct command cmd_attach = ATTACH("attach", "Open a terminal in a sandbox");
const struct command cmd_connect = ATTACH("connect", "The same as attach");
