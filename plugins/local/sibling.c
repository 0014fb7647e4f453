#include "plugins/local/sibling.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "epp/tree.h"
#include "plugins/guest/spawn.h"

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
	struct spawn sibling = { path, (char *[]){ (char *)name, NULL }, (char *[]){ NULL }, socket, .extra = -1,
		.own_session = streq(name, SIBLING_KEEPER) };

	return spawn_helper(&sibling) < 0 ? -1 : 0;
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
