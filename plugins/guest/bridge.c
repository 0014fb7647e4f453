#include "plugins/guest/bridge.h"

#include <err.h>
#include <fcntl.h>

#include "plugins/guest/container.h"
#include "plugins/guest/link.h"
#include "plugins/guest/mux.h"
#include "plugins/guest/poller.h"

#define GUEST_START_TIMEOUT_MS 10000
#define GUEST_START_POLL_US 1000

static const char *sockets;

static int
connect_named(const char *name)
{
	/* Opened each time: the folder may come to be, or be made anew, while the stream lasts. */
	auto_fd int dir = open(sockets, O_PATH | O_DIRECTORY | O_CLOEXEC);

	return dir < 0 ? -1 : link_connect(dir, name);
}

static int
connect_main(const char *)
{
	return container_connect();
}

/* A runtime calls a container started a moment before its main process listens. */
static void
await_main(void)
{
	int64_t deadline = monotonic_ms() + GUEST_START_TIMEOUT_MS;
	int fd;

	while ((fd = container_connect()) < 0) {
		if (monotonic_ms() > deadline)
			err(1, "the container's main process is no abx-guest");
		usleep(GUEST_START_POLL_US);
	}
	close(fd);
}

static void
leave(const char *reason)
{
	errx(0, "%s", reason);
}

void
bridge_run(const char *folder)
{
	struct mux_hooks hooks = { folder != NULL ? connect_named : connect_main, leave };

	if ((sockets = folder) == NULL)
		await_main();
	poller_init();
	mux_start(&(struct stream){ .in = STDIN_FILENO, .out = STDOUT_FILENO }, &hooks);
	poller_run();
}
