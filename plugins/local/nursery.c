#include "plugins/local/nursery.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>

#include "plugins/guest/link.h"

/* In a session of its own, the keeper outlives the provider's process group. */
int
nursery_spawn(const char *keeper, int socket)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all;
	pid_t pid;

	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

	int failure =
	    posix_spawn(&pid, keeper, &actions, &attributes, (char *[]){ "abx-keeper", NULL }, (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	errno = failure;
	return failure == 0 ? 0 : -1;
}

int
nursery_order(const char *data_dir, const char *keeper)
{
	auto_fd int dir = open(data_dir, O_PATH | O_CLOEXEC);
	auto_fd int ours = link_connect(dir, NURSERY_SOCKET);
	int ends[2];

	if (ours >= 0 || (errno != ENOENT && errno != ECONNREFUSED))
		return take_fd(&ours);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	ours = ends[0];

	auto_fd int theirs = ends[1];
	return nursery_spawn(keeper, theirs) < 0 ? -1 : take_fd(&ours);
}
