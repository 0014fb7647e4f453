/*
 * abx-pty COLS ROWS PROGRAM...: run a program on a terminal of its own, which Node.js cannot make.
 * stdin is its keyboard, and hangs it up by ending; stdout is its screen; descriptor 3 takes lines "COLS ROWS".
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <pty.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "epp/util.h"

#define SIZES_FD 3

static int master;

static void
copy(int from, int to, int cancel_fd)
{
	char block[16 * KIB];
	ssize_t len;

	while ((len = read_unless(from, block, sizeof(block), cancel_fd)) > 0)
		if (write_all_unless(to, block, (size_t)len, -1) < 0)
			break;
}

static void *
pass_keys(void *)
{
	copy(STDIN_FILENO, master, -1);
	_exit(0);
}

static struct winsize
parse_size(const char *cols, const char *rows)
{
	return (struct winsize){ .ws_col = strtoul(cols, NULL, 10), .ws_row = strtoul(rows, NULL, 10) };
}

static void *
pass_sizes(void *)
{
	FILE *sizes = fdopen(SIZES_FD, "r");

	for (char line[32]; sizes != NULL && fgets(line, sizeof(line), sizes) != NULL;) {
		struct winsize size = parse_size(line, strchrnul(line, ' '));

		ioctl(master, TIOCSWINSZ, &size);
	}
	return NULL;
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

	pthread_t keys, sizes;
	int ended = pid < 0 ? -1 : pidfd_open(pid, 0), status;
	if (ended < 0 || fcntl(master, F_SETFL, O_NONBLOCK) < 0 ||
	    (errno = pthread_create(&keys, NULL, pass_keys, NULL)) != 0 ||
	    (errno = pthread_create(&sizes, NULL, pass_sizes, NULL)) != 0)
		err(1, "cannot make a terminal");

	/* A background job may hold the terminal open.  The second copy takes what came together with the end. */
	copy(master, STDOUT_FILENO, ended);
	copy(master, STDOUT_FILENO, ended);
	waitpid(pid, &status, 0);
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}
