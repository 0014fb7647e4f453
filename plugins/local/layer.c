/*
 * abx-layer: one job on files that belong to a sandbox's ids, asked for on stdin.  It works in a user namespace that
 * has those ids and no right over the host's, and it stops when the caller hangs up.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "epp/tree.h"
#include "plugins/guest/link.h"
#include "plugins/guest/passwd.h"
#include "plugins/local/graft.h"
#include "plugins/local/ids.h"
#include "plugins/local/image.h"
#include "plugins/local/store.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static struct link caller = { .fd = STDIN_FILENO, .cancel_fd = -1 };
static json_object *result;

/* Only the child returns 0.  It answers, and this process stays just to end it if the caller goes. */
static int
enter(const struct ids *ids, struct abx_error *err)
{
	pid_t pid = ids_fork(ids, err);

	if (pid <= 0)
		return pid;

	struct pollfd watched[] = { { .fd = pidfd_open(pid, 0), .events = POLLIN },
		{ .fd = caller.fd, .events = POLLRDHUP } };
	poll(watched, countof(watched), -1);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	_exit(0);
}

static int
enter_granted(struct ids *ret_ids, struct abx_error *err)
{
	return ids_find_granted(ret_ids, err) < 0 ? -1 : enter(ret_ids, err);
}

/* Before the change of user, which may close the way there. */
static int
open_named(json_object *params, const char *key, const char *below, struct abx_error *err)
{
	auto_free char *path = xformat("%s/%s", js_as_text(js_get(params, key)), below);
	int fd = open(path, FOLDER_FLAGS);

	return fd < 0 ? error_file(err, "cannot open %s", path) : fd;
}

static int
open_layer(json_object *params, struct ids *ret_ids, struct abx_error *err)
{
	auto_fd int dir =
	    ids_from_json(js_get(params, "ids"), ret_ids, err) < 0 ? -1 : open_named(params, "layer", "", err);

	if (dir >= 0 && ids_give(ret_ids, dir, 0) < 0)
		return error_file(err, "cannot hand the layer to the sandbox's root");
	return take_fd(&dir);
}

static ssize_t
receive(const void **ret_bytes, void *, struct abx_error *err)
{
	int type = link_receive(&caller, err);

	*ret_bytes = caller.frame.data;
	return type < 0 ? -1 : type == LINK_IN ? (ssize_t)caller.frame.len : 0;
}

/* With one id to give, it goes to the image's default user. */
static int
settle_user(int dir, struct ids *ids, struct abx_error *err)
{
	const char *spec = js_as_string(js_get(result, "user"));
	struct user user;

	if (fchdir(dir) < 0 || chroot(STORE_ROOT) < 0 || chdir("/") < 0)
		return error_file(err, "cannot enter the new root");
	if (passwd_find(is_set(spec) ? spec : "0", &user, err) < 0)
		return error_wrap(err, "the image's default user");
	if (ids->uid_base > 0 && (user.uid >= IDS_COUNT || user.gid >= IDS_COUNT))
		return error_set(
		    err, ABX_BAD_VALUE, "the image's default user %.80s has an id above %d", spec, IDS_COUNT - 1);
	if (ids->uid_base == 0) {
		ids->own = user.uid;
		js_set(result, JS_NULL("user"), JS_OWN("users", js_array()));
		js_append(js_get(result, "users"),
		    js_object(JS_STR("name", user.name), JS_INT("id", user.uid), JS_STR("home", user.home)));
	}
	js_set(result, JS_OWN("ids", ids_to_json(ids)));
	return 0;
}

static int
import(json_object *params, struct abx_error *err)
{
	struct ids ids;
	auto_fd int dir = open_layer(params, &ids, err);
	auto_json json_object *opened = js_object();

	if (dir < 0)
		return -1;
	if (ids.own == IDS_NONE ? enter(&ids, err) < 0
				: enter_granted(&ids, err) < 0 && enter(memset(&ids, 0, sizeof(ids)), err) < 0)
		return -1;
	if (link_send_json(&caller, LINK_OPENED, opened, err) < 0 ||
	    (result = image_import(dir, receive, ids.uid_base > 0, err)) == NULL || settle_user(dir, &ids, err) < 0)
		return -1;
	return syncfs(dir) < 0 ? error_file(err, "cannot write the template") : 0;
}

static int
copy(json_object *params, struct abx_error *err)
{
	bool has_delta = js_get(params, "delta") != NULL;
	auto_fd int dir = -1, root = -1, delta = -1;
	int64_t size;
	struct ids ids;

	if ((dir = open_layer(params, &ids, err)) < 0 || (root = open_named(params, "root", "", err)) < 0 ||
	    (has_delta && (delta = open_named(params, "delta", STORE_ROOT, err)) < 0) || enter(&ids, err) < 0 ||
	    (size = graft_merge(root, delta, dir, STORE_ROOT, err)) < 0)
		return -1;
	result = js_object(JS_INT("size", size));
	return 0;
}

static int
remove_tree(json_object *params, struct abx_error *err)
{
	const char *path;
	struct ids ids;

	if (js_read(params, err, JS_FIELD("path", &path, .required = true)) < 0 || enter_granted(&ids, err) < 0)
		return -1;
	return tree_remove(AT_FDCWD, path) < 0 ? error_file(err, "cannot remove %s", path) : 0;
}

static int
probe(json_object *, struct abx_error *err)
{
	struct ids ids;

	return enter_granted(&ids, err);
}

static int
serve(struct abx_error *err)
{
	static const struct {
		const char *name;
		int (*run)(json_object *params, struct abx_error *err);
	} methods[] = { { "template.import", import }, { "copy", copy }, { "remove", remove_tree },
		{ "probe", probe } };
	json_object *params;
	const char *name;
	auto_json json_object *request = link_receive_request(&caller, &name, &params, err);

	for (size_t i = 0; request != NULL && i < countof(methods); i++)
		if (streq(methods[i].name, name))
			return methods[i].run(params, err);
	return request == NULL ? -1 : error_set(err, ABX_UNSUPPORTED, "abx-layer has no method %s", name);
}

int
main(void)
{
	struct abx_error err;

	umask(0);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	int status = serve(&err);
	link_send_answer(&caller, result != NULL ? result : js_object(), status < 0 ? &err : NULL);
	_exit(0); /* the root may have changed, and nothing may be loaded from it */
}
