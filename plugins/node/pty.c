/*
 * abx-pty COLS ROWS PROGRAM...: run a program on a terminal of its own, which Node.js cannot make.
 * stdin is its keyboard, and hangs it up by ending; stdout is its screen; descriptor 3 takes lines "COLS ROWS".
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "epp/util.h"

#define SIZES_FD 3

static int master;

static void
show_screen(int cancel_fd)
{
	char block[16 * KIB];
	ssize_t len;

	while ((len = read_unless(master, block, sizeof(block), cancel_fd)) > 0)
		if (write_all_unless(STDOUT_FILENO, block, (size_t)len, -1) < 0)
			break;
}

static struct winsize
parse_size(const char *cols, const char *rows)
{
	return (struct winsize){ .ws_col = strtoul(cols, NULL, 10), .ws_row = strtoul(rows, NULL, 10) };
}

static void
apply_sizes(FILE *sizes)
{
	clearerr(sizes);
	for (char line[32]; fgets(line, sizeof(line), sizes) != NULL;) {
		struct winsize size = parse_size(line, strchrnul(line, ' '));

		ioctl(master, TIOCSWINSZ, &size);
	}
}

/* Sizes are read after the keys and applied before them, so that no key overtakes a size that was sent first. */
static void *
pass_input(void *sizes)
{
	struct pollfd fds[] = { { .fd = STDIN_FILENO, .events = POLLIN }, { .fd = SIZES_FD, .events = POLLIN } };
	char keys[16 * KIB];

	while (poll(fds, countof(fds), -1) > 0 && !feof(sizes)) {
		ssize_t len = fds[0].revents != 0 ? read(STDIN_FILENO, keys, sizeof(keys)) : 0;

		apply_sizes(sizes);
		if (fds[0].revents != 0 && (len <= 0 || write_all_unless(master, keys, (size_t)len, -1) < 0))
			break;
	}
	_exit(0);
}

int
main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "abx runs this program for the terminals of AgentBox packages");

	struct winsize size = parse_size(argv[1], argv[2]);
	pid_t pid = forkpty(&master, NULL, NULL, &size);
	if (pid == 0) {
		close(SIZES_FD);
		execvp(argv[3], argv + 3);
		err(127, "cannot run %s", argv[3]);
	}

	FILE *sizes = fdopen(SIZES_FD, "r");
	pthread_t input;
	int ended = pid < 0 ? -1 : pidfd_open(pid, 0), status;
	if (ended < 0 || sizes == NULL || fcntl(master, F_SETFL, O_NONBLOCK) < 0 ||
	    fcntl(SIZES_FD, F_SETFL, O_NONBLOCK) < 0 || (errno = pthread_create(&input, NULL, pass_input, sizes)) != 0)
		err(1, "cannot make a terminal");

	/* A background job may hold the terminal open.  The second pass takes what came together with the end. */
	show_screen(ended);
	show_screen(ended);
	waitpid(pid, &status, 0);
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}
