#include "plugins/local/sibling.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>

#include "epp/tree.h"

static char *nursery_folder;

void
sibling_prefer_nursery(const char *data_dir)
{
	nursery_folder = xstrdup(data_dir);
}

int
sibling_spawn(const char *name, int socket)
{
	auto_free char *folder = program_folder();
	auto_free char *path = xformat("%s/%s", folder, name);
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t all;
	pid_t pid;

	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(
	    &attributes, POSIX_SPAWN_SETSIGDEF | (streq(name, SIBLING_KEEPER) ? POSIX_SPAWN_SETSID : 0));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

	int failure =
	    posix_spawn(&pid, path, &actions, &attributes, (char *[]){ (char *)name, NULL }, (char *[]){ NULL });
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	errno = failure;
	return failure == 0 ? 0 : -1;
}

int
sibling_start(const char *name)
{
	auto_fd int nursery = nursery_folder != NULL ? open(nursery_folder, O_PATH | O_CLOEXEC) : -1;
	int link = nursery >= 0 ? link_connect(nursery, name) : -1, ends[2];

	if (link >= 0 || (nursery >= 0 && errno != ENOENT && errno != ECONNREFUSED))
		return link;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;

	auto_fd int ours = ends[0], theirs = ends[1];
	return sibling_spawn(name, theirs) < 0 ? -1 : take_fd(&ours);
}

int
sibling_start_layer(struct link *link, struct abx_error *err)
{
	link->fd = sibling_start(SIBLING_LAYER);
	return link->fd < 0 ? error_errno(err, ABX_PROVIDER, "cannot start " SIBLING_LAYER) : 0;
}

void
sibling_finish(struct link *link)
{
	char unread[KIB];

	if (link->fd >= 0 && shutdown(link->fd, SHUT_WR) == 0)
		while (read_unless(link->fd, unread, sizeof(unread), -1) > 0)
			continue;
	link_close(link);
}

json_object *
sibling_call_layer(const char *method, json_object *params, int cancel_fd, struct abx_error *err)
{
	struct link link = { .fd = -1, .cancel_fd = cancel_fd };
	json_object *result = sibling_start_layer(&link, err) == 0 ? link_call(&link, method, params, err) : NULL;

	sibling_finish(&link);
	js_release(&params);
	return result;
}

int
sibling_remove_tree(int dir, const char *path)
{
	struct abx_error errno_tells;

	if (tree_remove(dir, path) == 0)
		return 0;
	if (errno != EACCES && errno != EPERM)
		return -1;

	auto_free char *by_fd = dir == AT_FDCWD ? xstrdup(path) : xformat("/proc/self/fd/%d/%s", dir, path);
	auto_free char *real = realpath(by_fd, NULL);
	auto_json json_object *removed =
	    sibling_call_layer("remove", js_object(JS_STR("path", real)), -1, &errno_tells);
	errno = EACCES;
	return removed != NULL ? 0 : -1;
}
