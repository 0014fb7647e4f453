/*
 * Usage: abx-nursery DATA_FOLDER
 *
 * The main process of the sandboxes' service.  It starts a keeper on each connection and reads none of them, so it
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
#include "plugins/local/nursery.h"
#include "plugins/local/sibling.h"

static int
listen_in(const char *data_dir)
{
	int dir = tree_make(AT_FDCWD, data_dir, 0700) < 0 ? -1 : open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0)
		err(1, "cannot open %s", data_dir);
	if (flock(dir, LOCK_EX | LOCK_NB) < 0)
		errx(1, "another nursery serves %s", data_dir);
	unlinkat(dir, NURSERY_SOCKET, 0);

	int listener = link_listen(dir, NURSERY_SOCKET);
	if (listener < 0)
		err(1, "cannot listen in %s", data_dir);
	return listener;
}

int
main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: abx-nursery DATA_FOLDER");

	int listener = listen_in(argv[1]);
	auto_fd int manager = connect_datagrams(getenv("NOTIFY_SOCKET"));
	if (manager >= 0) {
		cgroups_make_way("keepers");
		write_all(manager, "READY=1", strlen("READY=1"));
	}
	signal(SIGCHLD, SIG_IGN);
	while (await_fd(listener, POLLIN, -1) == 0) {
		auto_fd int link = link_accept(listener);

		if (link >= 0 && sibling_spawn(SIBLING_KEEPER, link) < 0)
			warn("cannot start " SIBLING_KEEPER);
	}
	err(1, "cannot wait for providers");
}
