#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "plugins/guest/mux.h"
#include "plugins/guest/poller.h"
#include "tests/unit/support.h"

#define CHANNELS 2
#define BROKEN_STATUS 7
#define STALL_MS 200

TestSuite(mux, .timeout = 30);

/* Each side runs in a process of its own, and the test holds the outer end of each channel's two sockets. */
struct side {
	int outer[CHANNELS], inner[CHANNELS];
	pid_t pid;
};

static struct side near, far;

static int
connect_far(const char *name)
{
	return streq(name, "0") || streq(name, "1") ? far.inner[name[0] - '0'] : -1;
}

static void
exit_broken(const char *)
{
	_exit(BROKEN_STATUS);
}

static _Noreturn void
be_side(struct side *side, int fd, const char *second_name)
{
	struct mux_hooks hooks = { side == &far ? connect_far : NULL, exit_broken };
	struct stream stream = { .in = fd, .out = dup(fd) };
	struct abx_error err;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int i = 0; i < CHANNELS; i++) {
		close_at(&near.outer[i]);
		close_at(&far.outer[i]);
	}
	poller_init();
	if (side == &near && mux_await_greeting(&stream, &err) < 0)
		_exit(1);

	struct mux *mux = mux_start(&stream, &hooks);
	if (side == &near) {
		mux_open(mux, side->inner[0], "0");
		mux_open(mux, side->inner[1], second_name);
	}
	poller_run();
}

static void
start_side(struct side *side, int fd, const char *second_name)
{
	for (int i = 0, ends[2]; i < CHANNELS; i++) {
		cr_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
		side->outer[i] = ends[0];
		side->inner[i] = ends[1];
	}
	if ((side->pid = fork()) == 0)
		be_side(side, fd, second_name);
	for (int i = 0; i < CHANNELS; i++)
		close(side->inner[i]);
	close(fd);
}

/* The far end of the near side's stream. */
static int
start_near(const char *second_name)
{
	int ends[2];

	signal(SIGPIPE, SIG_IGN);
	far.outer[0] = far.outer[1] = -1;
	cr_assert(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	start_side(&near, ends[0], second_name);
	return ends[1];
}

static void
start_both(void)
{
	start_side(&far, start_near("1"), NULL);
}

/* Write until nothing more is taken; returns how much was. */
static size_t
fill(int fd, const struct buf *bytes)
{
	size_t sent = 0;

	while (sent < bytes->len && poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, STALL_MS) > 0) {
		ssize_t len = write(fd, bytes->data + sent, bytes->len - sent);

		cr_assert(len > 0);
		sent += len;
	}
	return sent;
}

static void
expect_to_end(int fd, const char *bytes, size_t len)
{
	auto_buf struct buf got = { 0 };

	for (ssize_t n; (n = read_unless(fd, buf_reserve(&got, MIB), MIB, -1)) > 0;)
		got.len += n;
	cr_assert(got.len == len && memcmp(got.data, bytes, len) == 0, "got %zu bytes of %zu", got.len, len);
}

static void
say_last(int fd, const char *text)
{
	cr_assert(write_all(fd, text, strlen(text)) == 0 && shutdown(fd, SHUT_WR) == 0);
}

Test(mux, a_stalled_channel_is_bounded_loses_nothing_and_holds_up_no_other, .init = start_both)
{
	auto_buf struct buf bytes = { 0 };

	add_random_bytes(&bytes, 4 * MIB);
	say_last(near.outer[0], "flood me");
	expect_to_end(far.outer[0], "flood me", 8);

	size_t sent = fill(far.outer[0], &bytes);
	cr_assert(sent < 3 * MUX_WINDOW);
	close(far.outer[0]);

	say_last(near.outer[1], "ping");
	expect_to_end(far.outer[1], "ping", 4);
	say_last(far.outer[1], "pong");
	expect_to_end(near.outer[1], "pong", 4);
	expect_to_end(near.outer[0], bytes.data, sent);
}

Test(mux, a_hang_up_overtakes_input_that_nobody_reads, .init = start_both)
{
	auto_buf struct buf bytes = { 0 };

	add_random_bytes(&bytes, 4 * MIB);
	cr_assert(fill(near.outer[0], &bytes) < bytes.len);
	close(near.outer[0]);
	cr_assert(poll(&(struct pollfd){ .fd = far.outer[0], .events = POLLRDHUP }, 1, -1) == 1);
}

Test(mux, a_server_that_answers_early_stops_the_input, .init = start_both)
{
	static const char block[64 * KIB];

	say_last(far.outer[0], "no");
	close(far.outer[0]);
	while (write_all_unless(near.outer[0], block, sizeof(block), -1) == 0)
		continue;
	expect_to_end(near.outer[0], "no", 2);
}

Test(mux, an_unknown_name_is_a_hang_up)
{
	start_side(&far, start_near("unknown"), NULL);
	say_last(near.outer[1], "hello");
	expect_to_end(near.outer[1], "", 0);
}

Test(mux, a_far_side_that_breaks_the_rules_is_cut_off)
{
	static const struct {
		uint32_t header[3];
		bool has_bytes;
		int times;
	} faults[] = {
		{ { 0, 9, 1 }, true, 1 },           /* it opens a channel */
		{ { 1, 1, 64 * KIB }, true, 32 },   /* it overruns the window */
		{ { 1, 1, UINT32_MAX }, false, 1 }, /* a huge frame */
		{ { 2, 1, 1 }, false, 1 },          /* credit for what it was never sent */
		{ { 99, 1, 0 }, false, 1 },
	};
	static const char zeroes[64 * KIB];

	for (size_t i = 0; i < countof(faults); i++) {
		int stream = start_near("1"), status;

		fcntl(stream, F_SETFL, O_NONBLOCK);
		write_all(stream, "motd\nabx-mux 1\n", 15);
		for (int n = 0; n < faults[i].times; n++) {
			write_all_unless(stream, faults[i].header, sizeof(faults[i].header), -1);
			write_all_unless(stream, zeroes, faults[i].has_bytes ? faults[i].header[2] : 0, -1);
		}
		cr_assert(waitpid(near.pid, &status, 0) > 0 && WEXITSTATUS(status) == BROKEN_STATUS, "fault %zu", i);
	}
}

Test(mux, what_comes_instead_of_a_greeting_is_kept)
{
	const char *texts[] = { "exec: no such file\nbye", "abx-mux 2\n" };

	for (size_t i = 0; i < countof(texts); i++) {
		struct stream stream = STREAM_NONE;
		struct abx_error err;
		int other_end;

		cr_assert(pipe_to_child(&stream.in, &other_end, false) == 0);
		write_all(other_end, texts[i], strlen(texts[i]));
		close(other_end);
		cr_assert(mux_await_greeting(&stream, &err) < 0 && err.code == (i == 0 ? ABX_CONNECTION : ABX_VERSION));
		cr_assert_str_eq(stream.complaint, i == 0 ? texts[0] : "");
		stream_close(&stream);
	}
}
