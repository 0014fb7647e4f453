#include "plugins/guest/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>

pid_t
spawn_helper(const struct spawn *helper)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all;
	pid_t pid;

	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | (helper->own_session ? POSIX_SPAWN_SETSID : 0));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, helper->socket, STDIN_FILENO);
	if (helper->extra >= 0)
		posix_spawn_file_actions_adddup2(&actions, helper->extra, SPAWN_EXTRA_FD);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, SPAWN_EXTRA_FD + (helper->extra >= 0));

	int failure = posix_spawn(&pid, helper->path, &actions, &attributes, helper->argv, helper->environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	errno = failure;
	return failure == 0 ? pid : -1;
}
