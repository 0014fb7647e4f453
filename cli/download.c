/* Everything that a sandbox sends is untrusted: no name of its choosing may lead out of the target. */
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/stat.h>

#include "cli/http.h"
#include "cli/interrupt.h"
#include "cli/progress.h"
#include "cli/transfer.h"
#include "epp/tar.h"
#include "epp/tree.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define DEPTH_MAX 64

struct receiver {
	const struct connection *connection;
	int root; /* that local may not leave, or -1 if the user typed it */
	struct exchange *exchange;
	struct progress progress;
};

struct entry {
	const char *name, *type, *symlink_target;
	int64_t mode;
};

static int
read_entry(json_object *json, struct entry *entry, struct abx_error *err)
{
	*entry = (struct entry){ .name = "", .mode = 0666 };
	return js_read(json, err, JS_FIELD("name", &entry->name), JS_FIELD("type", &entry->type, .required = true),
	    JS_FIELD("symlink_target", &entry->symlink_target), JS_FIELD("mode", &entry->mode));
}

static bool
is_plain_name(const char *name)
{
	return is_set(name) && strchr(name, '/') == NULL && !streq(name, ".") && !streq(name, "..");
}

static int
begin(struct receiver *receiver, const char *route, const char *remote, struct abx_error *err)
{
	exchange_release(&receiver->exchange);
	receiver->exchange = exchange_open(receiver->connection, err, "GET", route, .path = remote);
	return receiver->exchange == NULL ? -1 : 0;
}

static ssize_t
receive_bytes(const void **ret_bytes, void *arg, struct abx_error *err)
{
	struct receiver *receiver = arg;
	ssize_t len = exchange_read(receiver->exchange, ret_bytes, err);

	if (len > 0)
		progress_add(&receiver->progress, len);
	return len;
}

static int
receive_stream(struct receiver *receiver, const char *remote, int fd, const char *name, struct abx_error *err)
{
	const void *bytes;
	ssize_t len;

	if (begin(receiver, "/files/content", remote, err) < 0)
		return -1;
	while ((len = receive_bytes(&bytes, receiver, err)) > 0) {
		if (interruptible_write(fd, bytes, len) == 0)
			continue;
		/* As with cat, a reader that has seen enough gets no complaint. */
		if (errno == EPIPE)
			interrupt_die_of(SIGPIPE);
		return error_file(err, "cannot write %s", name);
	}
	return (int)len;
}

static mode_t creation_mask;

/* Reading the umask changes it, so that has to happen before there are threads. */
__attribute__((constructor)) static void
note_creation_mask(void)
{
	umask(creation_mask = umask(0077));
}

/* As with cp, a file that is replaced keeps its mode, and a new one heeds the umask. */
static mode_t
mode_for(int dir, const char *name, const struct entry *entry)
{
	struct stat old;

	if (fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode))
		return old.st_mode & 0777;
	return entry->mode & 0777 & ~creation_mask;
}

static int
receive_file(struct receiver *receiver, const char *remote, const struct entry *entry, int dir, const char *name,
    struct abx_error *err)
{
	auto_draft struct draft draft = DRAFT_NONE;

	if (draft_open(&draft, dir, mode_for(dir, name, entry)) < 0)
		return error_file(err, "cannot write %s", name);
	if (receive_stream(receiver, remote, draft.fd, name, err) < 0)
		return -1;
	return draft_commit(&draft, name) < 0 ? error_file(err, "cannot write %s", name) : 0;
}

static int receive_folder(struct receiver *receiver, const char *remote, int dir, int depth, struct abx_error *err);

/* name is one part of a path, and is not followed if it is a symlink. */
static int
receive_as(struct receiver *receiver, const char *remote, const struct entry *entry, int dir, const char *name,
    int depth, struct abx_error *err)
{
	if (!streq(entry->type, "directory"))
		return receive_file(receiver, remote, entry, dir, name, err);
	if (mkdirat(dir, name, 0777) < 0 && errno != EEXIST)
		return error_file(err, "cannot make the folder %s", name);

	auto_fd int folder = tree_open_beneath(dir, name, FOLDER_FLAGS);
	if (folder < 0 && (errno == ELOOP || errno == ENOTDIR))
		return error_set(err, ABX_FILE, "cannot make the folder %s: a file or a symlink has that name", name);
	if (folder < 0)
		return error_file(err, "cannot open the folder %s", name);
	return receive_folder(receiver, remote, folder, depth + 1, err);
}

static int
receive_one_by_one(struct receiver *receiver, const char *remote, int dir, int depth, struct abx_error *err)
{
	auto_json json_object *listing = NULL;

	if (depth > DEPTH_MAX)
		return error_set(err, ABX_FILE, "folders are nested more than %d deep at %s", DEPTH_MAX, remote);
	if (http_call(receiver->connection, &listing, err, "GET", "/files/list", .path = remote) < 0)
		return -1;
	js_foreach (item, js_get(listing, "entries")) {
		struct entry entry;

		if (read_entry(item, &entry, err) < 0)
			return -1;
		if (!is_plain_name(entry.name))
			return error_set(
			    err, ABX_PROTOCOL, "%s lists \"%s\", which is not a file's name", remote, entry.name);

		auto_free char *path = path_within(remote, entry.name);
		if (is_set(entry.symlink_target)) {
			unlinkat(dir, entry.name, 0);
			if (symlinkat(entry.symlink_target, dir, entry.name) < 0)
				return error_file(err, "cannot make the symlink %s", entry.name);
		} else if (receive_as(receiver, path, &entry, dir, entry.name, depth, err) < 0) {
			return -1;
		}
	}
	return 0;
}

static int
receive_folder(struct receiver *receiver, const char *remote, int dir, int depth, struct abx_error *err)
{
	if (!connection_has(receiver->connection, EPP_FILES_ARCHIVE))
		return receive_one_by_one(receiver, remote, dir, depth, err);
	return begin(receiver, "/files/archive", remote, err) < 0 ? -1 : tar_unpack(dir, receive_bytes, receiver, err);
}

static int
receive_here(struct receiver *receiver, const char *remote, const struct entry *entry, int dir, struct abx_error *err)
{
	auto_free char *name = path_name(remote);

	return is_plain_name(name) ? receive_as(receiver, remote, entry, dir, name, 0, err)
				   : receive_folder(receiver, remote, dir, 0, err);
}

static int
open_folder(const char *path, struct abx_error *err)
{
	int dir = tree_make(AT_FDCWD, path, 0777) < 0 ? -1 : open(path, FOLDER_FLAGS);

	return dir < 0 ? error_file(err, "cannot make the folder %s", path) : dir;
}

/* The user typed local, so symlinks in it are followed. */
static int
receive_to(
    struct receiver *receiver, const char *remote, const struct entry *entry, const char *local, struct abx_error *err)
{
	bool is_folder = streq(entry->type, "directory");
	auto_fd int fd = -1;
	struct stat st = { .st_mode = local[strlen(local) - 1] == '/' ? S_IFDIR : S_IFREG };

	if (path_is_stdout(local))
		return receive_stream(receiver, remote, STDOUT_FILENO, "to stdout", err);
	stat(local, &st);
	if (is_folder || S_ISDIR(st.st_mode)) {
		if ((fd = open_folder(local, err)) < 0)
			return -1;
		return is_folder ? receive_folder(receiver, remote, fd, 0, err)
				 : receive_here(receiver, remote, entry, fd, err);
	}
	/* A device or a pipe is written to, never replaced. */
	if (!S_ISREG(st.st_mode)) {
		if ((fd = open(local, O_WRONLY | O_CLOEXEC)) < 0)
			return error_file(err, "cannot open %s", local);
		return receive_stream(receiver, remote, fd, local, err);
	}

	auto_free char *real = realpath(local, NULL);
	auto_free char *path = xstrdup(real != NULL ? real : local);
	auto_free char *name = path_name(path);
	return (fd = open_folder(dirname(path), err)) < 0 ? -1 : receive_file(receiver, remote, entry, fd, name, err);
}

static int
receive_beneath(
    struct receiver *receiver, const char *remote, const struct entry *entry, const char *local, struct abx_error *err)
{
	auto_fd int existing = tree_open_beneath(receiver->root, local, O_PATH | O_DIRECTORY);
	bool is_folder = streq(entry->type, "directory");
	bool goes_into = is_folder || existing >= 0 || local[strlen(local) - 1] == '/';
	auto_free char *path = xstrdup(local);
	auto_free char *name = path_name(local);
	auto_fd int dir = tree_make_beneath(receiver->root, goes_into ? path : dirname(path), 0777);

	if (dir < 0)
		return error_file(err, "cannot make the folder for %s", local);
	if (is_folder)
		return receive_folder(receiver, remote, dir, 0, err);
	return goes_into ? receive_here(receiver, remote, entry, dir, err)
			 : receive_file(receiver, remote, entry, dir, name, err);
}

static int
receive(struct receiver *receiver, const char *remote, const char *local, struct abx_error *err)
{
	auto_json json_object *info = NULL;
	struct entry entry;

	if (!is_set(remote) || (local != NULL && !is_set(local)))
		return error_set(err, ABX_BAD_VALUE, "a path is empty");
	if (http_call(receiver->connection, &info, err, "GET", "/files/info", .path = remote) < 0 ||
	    read_entry(info, &entry, err) < 0)
		return -1;
	if (local != NULL && receiver->root >= 0)
		return receive_beneath(receiver, remote, &entry, local, err);
	if (local != NULL)
		return receive_to(receiver, remote, &entry, local, err);

	auto_fd int here = open_folder(".", err);
	return here < 0 ? -1 : receive_here(receiver, remote, &entry, here, err);
}

int
download_beneath(
    const struct connection *connection, const char *remote, int root, const char *local, struct abx_error *err)
{
	struct receiver receiver = { connection, root, .progress = { .verb = "Downloading", .name = remote } };
	int status = receive(&receiver, remote, local, err);

	exchange_release(&receiver.exchange);
	progress_clear(&receiver.progress);
	return status < 0 ? error_wrap(err, "download %s", remote) : 0;
}

int
download(const struct connection *connection, const char *remote, const char *local, struct abx_error *err)
{
	return download_beneath(connection, remote, -1, local, err);
}
