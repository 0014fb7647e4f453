/* files.watch: inotify's events as lines of JSON, until the caller hangs up or what is watched is gone. */
#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "epp/tree.h"
#include "plugins/guest/files.h"

#define WATCHED \
	(IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF | IN_ONLYDIR | \
	    IN_EXCL_UNLINK)
#define RENAME_PAIRING_MS 20
#define READ_SIZE (64 * KIB)

struct watch {
	int fd, root;
	bool recursive, ended;
	const char *only; /* the one file in the root that is watched, or NULL */
	char **folders;   /* by watch descriptor, which the kernel counts up; NULL for none */
	size_t folder_slots;
	char *moved_from; /* the first half of a rename */
	uint32_t cookie;
	struct buf lines;
};

static void
watch_release(struct watch *watch)
{
	for (size_t i = 0; i < watch->folder_slots; i++)
		free(watch->folders[i]);
	free(watch->folders);
	free(watch->moved_from);
	buf_release(&watch->lines);
	close_at(&watch->fd);
}

static void
report(struct watch *watch, const char *type, const char *path, const char *old_path)
{
	if (watch->only != NULL && !streq(path, watch->only) && (old_path == NULL || !streq(old_path, watch->only)))
		return;

	auto_json json_object *event =
	    js_object(JS_STR("type", type), JS_STR("path", path), JS_OPTIONAL(JS_STR("old_path", old_path)));
	buf_printf(&watch->lines, "%s\n", js_print(event, NULL));
}

static int
cannot_watch(const char *path, struct abx_error *err)
{
	if (errno != ENOSPC && errno != EMFILE)
		return error_file(err, "cannot watch %s", path);
	error_set(err, ABX_QUOTA, "cannot watch %s: the kernel's inotify limit is used up", path);
	return error_suggest(
	    err, "Watch less, or raise fs.inotify.max_user_watches and max_user_instances on the host.");
}

/* Returns the watch descriptor.  The root folder is "". */
static int
add_folder(struct watch *watch, const char *path, uint32_t flags)
{
	int wd = inotify_add_watch(watch->fd, is_set(path) ? path : "/", WATCHED | flags);

	if (wd < 0)
		return -1;
	if ((size_t)wd >= watch->folder_slots) {
		size_t slots = 2 * (size_t)wd + 1;

		watch->folders = xcheck(reallocarray(watch->folders, slots, sizeof(char *)));
		memset(watch->folders + watch->folder_slots, 0, (slots - watch->folder_slots) * sizeof(char *));
		watch->folder_slots = slots;
	}
	free(watch->folders[wd]);
	watch->folders[wd] = xstrdup(path);
	return wd;
}

static int add_tree(struct watch *watch, const char *path, bool is_new, struct abx_error *err);

/* What a new folder came to hold before it was watched has made no event, so it is reported now. */
static int
add_children(struct watch *watch, const char *path, bool is_new, struct abx_error *err)
{
	auto_strv struct strv names = { 0 };

	if (strv_list_folder(&names, AT_FDCWD, is_set(path) ? path : "/") < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0 : cannot_watch(path, err);
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *child = xformat("%s/%s", path, names.items[i]);

		if (is_new && draft_kind(names.items[i]) == DRAFT_NOT)
			report(watch, "created", child, NULL);
		if (add_tree(watch, child, is_new, err) < 0)
			return -1;
	}
	return 0;
}

/* Anything but a folder is passed over, and so is a folder that the user may not read. */
static int
add_tree(struct watch *watch, const char *path, bool is_new, struct abx_error *err)
{
	if (add_folder(watch, path, IN_DONT_FOLLOW) >= 0)
		return add_children(watch, path, is_new, err);
	return errno == ENOENT || errno == ENOTDIR || errno == EACCES ? 0 : cannot_watch(path, err);
}

/* The folders at and below from are now at to, or have left the tree if that is NULL. */
static void
move_folders(struct watch *watch, const char *from, const char *to)
{
	size_t len = strlen(from);

	for (size_t wd = 0; watch->recursive && wd < watch->folder_slots; wd++) {
		const char *path = watch->folders[wd];

		if (path == NULL || !has_prefix(path, from) || (path[len] != '\0' && path[len] != '/'))
			continue;

		auto_free char *old = watch->folders[wd];
		watch->folders[wd] = to != NULL ? xformat("%s%s", to, old + len) : NULL;
		if (to == NULL)
			inotify_rm_watch(watch->fd, (int)wd);
	}
}

static enum draft_kind
draft_at(const char *path)
{
	return draft_kind(strrchr(path, '/') + 1);
}

/* A rename with no second half has left the tree. */
static void
settle_move(struct watch *watch)
{
	auto_free char *path = take(&watch->moved_from);

	if (path == NULL || draft_at(path) != DRAFT_NOT)
		return;
	report(watch, "deleted", path, NULL);
	move_folders(watch, path, NULL);
}

/* An upload is a draft that gets renamed; to a watcher it is one plain write. */
static int
finish_move(struct watch *watch, const char *path, bool is_folder, struct abx_error *err)
{
	auto_free char *from = take(&watch->moved_from);

	if (draft_at(path) != DRAFT_NOT)
		return 0;
	if (draft_at(from) != DRAFT_NOT)
		report(watch, draft_at(from) == DRAFT_REPLACING ? "modified" : "created", path, NULL);
	else
		report(watch, "renamed", path, from);
	if (!is_folder || !watch->recursive)
		return 0;

	/* It may have been made and renamed before there was time to watch it. */
	int known = inotify_add_watch(watch->fd, path, WATCHED | IN_DONT_FOLLOW);
	move_folders(watch, from, path);
	return known >= 0 && (size_t)known < watch->folder_slots && watch->folders[known] != NULL
	    ? 0
	    : add_tree(watch, path, true, err);
}

static void
handle_self(struct watch *watch, const struct inotify_event *event)
{
	const char *path = watch->folders[event->wd];

	if (event->wd == watch->root && (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF | IN_UNMOUNT))) {
		report(watch, "deleted", path, NULL);
		watch->ended = true;
	} else if (event->mask & IN_IGNORED) {
		free_at(&watch->folders[event->wd]);
	}
}

static int
handle(struct watch *watch, const struct inotify_event *event, struct abx_error *err)
{
	bool completes_move =
	    (event->mask & IN_MOVED_TO) && watch->moved_from != NULL && event->cookie == watch->cookie;

	if (!completes_move)
		settle_move(watch);
	if (event->mask & IN_Q_OVERFLOW) {
		error_set(err, ABX_FILE, "events were lost: files changed faster than the watch was read");
		return error_suggest(err, "Watch again, and list the folder to catch up.");
	}
	if ((size_t)event->wd >= watch->folder_slots || watch->folders[event->wd] == NULL)
		return 0;
	if (event->len == 0) {
		handle_self(watch, event);
		return 0;
	}

	auto_free char *path = xformat("%s/%s", watch->folders[event->wd], event->name);
	if (completes_move)
		return finish_move(watch, path, event->mask & IN_ISDIR, err);
	if (event->mask & IN_MOVED_FROM) {
		watch->moved_from = take(&path);
		watch->cookie = event->cookie;
		return 0;
	}
	if (draft_at(path) != DRAFT_NOT)
		return 0;

	bool arrived = event->mask & (IN_CREATE | IN_MOVED_TO);
	report(watch, arrived ? "created" : event->mask & IN_DELETE ? "deleted" : "modified", path, NULL);
	return arrived && (event->mask & IN_ISDIR) && watch->recursive ? add_tree(watch, path, true, err) : 0;
}

static int
read_events(struct watch *watch, struct abx_error *err)
{
	auto_buf struct buf events = { 0 };
	const struct inotify_event *event;

	if (buf_read(&events, watch->fd, READ_SIZE) < 0)
		return error_errno(err, ABX_FILE, "cannot read the events");
	for (size_t at = 0; at < events.len && !watch->ended; at += sizeof(*event) + event->len) {
		event = (const struct inotify_event *)(void *)(events.data + at);
		if (handle(watch, event, err) < 0)
			return -1;
	}
	return 0;
}

static int
follow(struct watch *watch, struct job *job, struct abx_error *err)
{
	int status = 0;

	while (status == 0 && !watch->ended) {
		struct pollfd fds[] = { { .fd = watch->fd, .events = POLLIN },
			{ .fd = job->link.fd, .events = POLLRDHUP } };
		struct abx_error caller_has_gone;

		poll(fds, countof(fds), watch->moved_from != NULL ? RENAME_PAIRING_MS : -1);
		if (fds[0].revents != 0)
			status = read_events(watch, err);
		else
			settle_move(watch);
		watch->ended |= job_flush(job, &watch->lines, &caller_has_gone) < 0 || fds[1].revents != 0;
	}
	return status;
}

int
files_watch(struct job *job, struct abx_error *err)
{
	__attribute__((cleanup(watch_release))) struct watch watch = { .fd = -1 };
	const char *given;
	struct stat st;

	if (files_begin(job, "path", &given, err) < 0 ||
	    js_read(job->params, err, JS_FIELD("recursive", &watch.recursive)) < 0)
		return -1;
	if (stat(given, &st) < 0 || (watch.fd = inotify_init1(IN_CLOEXEC)) < 0)
		return cannot_watch(given, err);

	/* A file is watched through its folder, because editors and uploads replace it. */
	auto_free char *real = S_ISDIR(st.st_mode) ? NULL : realpath(given, NULL);
	auto_free char *path = files_absolute(real != NULL ? real : given);
	auto_free char *folder = xstrdup(path);
	if (!S_ISDIR(st.st_mode)) {
		*strrchr(folder, '/') = '\0';
		watch.only = path;
		watch.recursive = false;
	}
	if ((watch.root = add_folder(&watch, folder, 0)) < 0)
		return cannot_watch(given, err);
	if ((watch.recursive && add_children(&watch, folder, false, err) < 0) || job_open(job, NULL, err) < 0)
		return -1;
	return follow(&watch, job, err);
}
