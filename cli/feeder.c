#include "cli/feeder.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "cli/http.h"
#include "cli/output.h"

#define BLOCK_SIZE (256 * KIB)
#define RETRY_MS 200
/* A request ends when input pauses: an idle one would time out, and be lost with a provider that restarts. */
#define PAUSE_MS 100

static bool
stdin_ready_within(int ms)
{
	struct pollfd fds[] = { { .fd = STDIN_FILENO, .events = POLLIN }, { .fd = interrupt_fd(), .events = POLLIN } };

	return poll(fds, countof(fds), ms) > 0;
}

/* /dev/null, or a pipe or file that is at its end. */
static bool
stdin_is_empty(void)
{
	struct stat in, null;
	int waiting;

	if (fstat(STDIN_FILENO, &in) < 0 || (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY)
		return true;
	if (S_ISCHR(in.st_mode))
		return stat("/dev/null", &null) == 0 && in.st_rdev == null.st_rdev;
	/* A file's size proves nothing: those in /proc have none. */
	if (S_ISREG(in.st_mode))
		return pread(STDIN_FILENO, &waiting, 1, lseek(STDIN_FILENO, 0, SEEK_CUR)) == 0;
	return stdin_ready_within(0) && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting == 0;
}

bool
feeder_wanted(const struct connection *connection)
{
	if (stdin_is_empty())
		return false;
	if (connection_has(connection, EPP_PROCESS_FEED))
		return true;
	if (!isatty(STDIN_FILENO))
		output_notice("the provider %s cannot forward stdin, so the command gets none; -n hides this notice",
		    connection->provider);
	return false;
}

/* With SIGTTIN blocked, as in every worker, a terminal answers a background job's read with EIO and keeps its input. */
static ssize_t
read_stdin(char *block)
{
	for (;;) {
		ssize_t len = interruptible_read(STDIN_FILENO, block, BLOCK_SIZE);

		if (len >= 0 || errno != EIO || !isatty(STDIN_FILENO))
			return len;
		interrupt_wait(RETRY_MS);
	}
}

static int
feed(const struct feeder *feeder, struct abx_error *err)
{
	auto_free char *route = xformat("%s/stdin", feeder->process_route);
	auto_free char *block = xalloc(BLOCK_SIZE);
	auto_exchange struct exchange *burst = NULL;
	ssize_t len;

	do {
		if ((len = read_stdin(block)) < 0)
			return error_errno(err, ABX_FILE, "cannot read it");
		if (len > 0 && burst == NULL &&
		    (burst = exchange_open(feeder->connection, err, "PUT", route, .streams_body = true)) == NULL)
			return -1;
		if (len > 0 && exchange_write(burst, block, len, err) < 0)
			return -1;
		if (burst != NULL && (len == 0 || !stdin_ready_within(PAUSE_MS))) {
			if (exchange_finish(burst, NULL, err) < 0)
				return -1;
			exchange_release(&burst);
		}
	} while (len > 0);
	return http_call(feeder->connection, NULL, err, "PUT", route, .query = "close=true");
}

/* What broke the input may break the first tries too, and a command left alive would wait for the rest for ever. */
static void
kill_command(const struct feeder *feeder)
{
	struct abx_error err;

	while (
	    http_call(feeder->connection, NULL, &err, "DELETE", feeder->process_route) < 0 && !interrupt_wait(RETRY_MS))
		continue;
}

static void
feeder_main(void *arg)
{
	struct feeder *feeder = arg;

	if (feed(feeder, &feeder->err) == 0 || interrupt_wait(0))
		return;
	/* A command that ends, or closes its stdin, has chosen not to read the rest. */
	if (feeder->err.code == ABX_PROCESS || feeder->err.code == ABX_NO_RESOURCE)
		return;
	feeder->failed = true;
	kill_command(feeder);
}

int
feeder_start(
    struct feeder *feeder, const struct connection *connection, const char *process_route, struct abx_error *err)
{
	*feeder = (struct feeder){ .connection = connection, .process_route = process_route };
	return worker_start(&feeder->worker, feeder_main, feeder, err);
}

int
feeder_stop(struct feeder *feeder, struct abx_error *err)
{
	worker_stop(&feeder->worker);
	if (!feeder->failed)
		return 0;
	*err = feeder->err;
	error_wrap(err, "the command was stopped, because its stdin could not be forwarded whole");
	return error_suggest(err, "It may have read a part. Run it again, with -n if it needs no input.");
}
