/*
 * Usage: abx-nursery DATA_FOLDER
 *
 * The main process of the sandboxes' service.  It starts a program on each connection and reads none of them, so it
 * need not be restarted for an upgrade.
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>

#include "epp/tree.h"
#include "plugins/guest/link.h"
#include "plugins/local/cgroup.h"
#include "plugins/local/sibling.h"

static int
claim(const char *data_dir)
{
	int dir = tree_make(AT_FDCWD, data_dir, 0700) < 0 ? -1 : open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0)
		err(1, "cannot open %s", data_dir);
	if (flock(dir, LOCK_EX | LOCK_NB) < 0)
		errx(1, "another nursery serves %s", data_dir);
	return dir;
}

static void
serve(int listener, const char *program)
{
	auto_fd int link = link_accept(listener);

	if (link >= 0 && sibling_spawn(program, link) < 0)
		warn("cannot start %s", program);
}

int
main(int argc, char **argv)
{
	static const char *const programs[] = { SIBLING_LAYER, SIBLING_KEEPER };
	struct pollfd listeners[countof(programs)];

	if (argc != 2)
		errx(2, "usage: abx-nursery DATA_FOLDER");

	int dir = claim(argv[1]);
	for (size_t i = 0; i < countof(programs); i++) {
		unlinkat(dir, programs[i], 0);
		listeners[i] = (struct pollfd){ .fd = link_listen(dir, programs[i]), .events = POLLIN };
		if (listeners[i].fd < 0)
			err(1, "cannot listen in %s", argv[1]);
	}

	auto_fd int manager = connect_datagrams(getenv("NOTIFY_SOCKET"));
	if (manager >= 0) {
		cgroups_make_way("keepers");
		write_all(manager, "READY=1", strlen("READY=1"));
	}
	signal(SIGCHLD, SIG_IGN);
	while (poll(listeners, countof(listeners), -1) >= 0 || errno == EINTR)
		for (size_t i = 0; i < countof(programs); i++)
			if (listeners[i].revents != 0)
				serve(listeners[i].fd, programs[i]);
	err(1, "cannot wait for providers");
}
