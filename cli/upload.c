#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/http.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/transfer.h"
#include "epp/tar.h"
#include "epp/text.h"

#define BLOCK_SIZE (256 * KIB)

struct sender {
	const struct connection *connection;
	struct exchange *exchange;
	struct progress progress;
	size_t modes_lost;
};

static int
send_bytes(const void *bytes, size_t len, void *arg, struct abx_error *err)
{
	struct sender *sender = arg;

	progress_add(&sender->progress, len);
	return exchange_write(sender->exchange, bytes, len, err);
}

static int
begin(struct sender *sender, const char *route, const char *remote, const char *query, struct abx_error *err)
{
	exchange_release(&sender->exchange);
	sender->exchange =
	    exchange_open(sender->connection, err, "PUT", route, .path = remote, .query = query, .streams_body = true);
	return sender->exchange == NULL ? -1 : 0;
}

static int
send_content(struct sender *sender, int fd, struct abx_error *err)
{
	auto_free char *block = xcheck(malloc(BLOCK_SIZE));
	ssize_t len;

	while ((len = interruptible_read(fd, block, BLOCK_SIZE)) > 0)
		if (send_bytes(block, len, sender, err) < 0)
			return -1;
	return len < 0 ? error_file(err, "cannot read it") : 0;
}

static int
send_file(struct sender *sender, int fd, const struct stat *st, const char *remote, struct abx_error *err)
{
	bool keeps_mode = S_ISREG(st->st_mode) && connection_has(sender->connection, EPP_FILES_PIPE);
	auto_free char *query = keeps_mode ? xformat("mode=%o", st->st_mode & 0777) : NULL;

	sender->modes_lost += !keeps_mode && S_ISREG(st->st_mode) && (st->st_mode & S_IXUSR);
	if (begin(sender, "/files/content", remote, query, err) < 0 || send_content(sender, fd, err) < 0)
		return -1;
	return exchange_finish(sender->exchange, NULL, err);
}

static int
send_archive(struct sender *sender, int dir, const char *remote, struct abx_error *err)
{
	if (begin(sender, "/files/archive", remote, NULL, err) < 0 || tar_pack(dir, send_bytes, sender, err) < 0)
		return -1;
	return exchange_finish(sender->exchange, NULL, err);
}

static int send_one_by_one(struct sender *sender, int dir, const char *remote, struct abx_error *err);

static int
send_entry(struct sender *sender, int dir, const char *name, const char *remote, struct abx_error *err)
{
	struct stat st;

	if (!utf8_valid(name, strlen(name)))
		return error_set(err, ABX_BAD_VALUE, "the name %s is not UTF-8", name);
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return error_file(err, "cannot read %s", name);
	if (S_ISLNK(st.st_mode))
		output_notice(
		    "%s is left out: the provider %s cannot make symlinks", remote, sender->connection->provider);
	if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
		return 0;

	auto_fd int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return error_file(err, "cannot read %s", name);
	if (S_ISDIR(st.st_mode))
		return send_one_by_one(sender, fd, remote, err);
	return send_file(sender, fd, &st, remote, err) < 0 ? error_wrap(err, "%s", name) : 0;
}

static int
send_one_by_one(struct sender *sender, int dir, const char *remote, struct abx_error *err)
{
	auto_json json_object *folder = js_object(JS_STR("path", remote));
	auto_strv struct strv names = { 0 };

	if (strv_list_folder(&names, dir, ".") < 0)
		return error_file(err, "cannot list the folder for %s", remote);
	if (http_call(sender->connection, NULL, err, "POST", "/files/mkdir", .body = folder) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *path = path_within(remote, names.items[i]);

		if (send_entry(sender, dir, names.items[i], path, err) < 0)
			return -1;
	}
	return 0;
}

/* A failure counts as "no": the upload that follows will meet it too, and report it. */
static bool
names_folder(const struct connection *connection, const char *remote)
{
	auto_json json_object *entry = NULL;
	struct abx_error ignored;

	return remote[strlen(remote) - 1] == '/' ||
	    (http_call(connection, &entry, &ignored, "GET", "/files/info", .path = remote) == 0 &&
		streq(js_as_text(js_get(entry, "type")), "directory"));
}

static int
send_any(struct sender *sender, int fd, const char *local, const char *remote, struct abx_error *err)
{
	bool is_stdin = streq(local, "-");
	struct stat st;

	if (fstat(fd, &st) < 0)
		return error_file(err, "cannot open it");
	if (S_ISDIR(st.st_mode))
		return connection_has(sender->connection, EPP_FILES_ARCHIVE) ? send_archive(sender, fd, remote, err)
									     : send_one_by_one(sender, fd, remote, err);

	auto_free char *name = path_name(local);
	auto_free char *path =
	    !is_stdin && names_folder(sender->connection, remote) ? path_within(remote, name) : xstrdup(remote);
	return send_file(sender, fd, &st, path, err);
}

int
upload_open(const struct connection *connection, int fd, const char *local, const char *remote, struct abx_error *err)
{
	struct sender sender = { connection, .progress = { .verb = "Uploading", .name = local } };
	int status = is_set(remote) ? send_any(&sender, fd, local, remote, err)
				    : error_set(err, ABX_BAD_VALUE, "the path in the sandbox is empty");

	exchange_release(&sender.exchange);
	progress_clear(&sender.progress);
	if (status < 0)
		return error_wrap(err, "upload %s", local);
	if (sender.modes_lost > 0)
		output_notice("the provider %s cannot set modes, so %zu file(s) of %s are no longer executable",
		    connection->provider, sender.modes_lost, local);
	return 0;
}

int
upload(const struct connection *connection, const char *local, const char *remote, struct abx_error *err)
{
	auto_fd int fd = input_open(local);

	if (fd < 0)
		return error_file(err, "upload %s: cannot open it", local);
	return upload_open(connection, fd, local, remote, err);
}

/* The length of the local half of PATH[:TO].  Only what exists can be that half, which settles where a colon belongs.
 */
static ssize_t
local_length(const char *text, struct abx_error *err)
{
	ssize_t found = -1;

	if (access(text, F_OK) == 0)
		return (ssize_t)strlen(text);
	error_file(err, "--upload %s", text);
	for (const char *colon = strchr(text, ':'); colon != NULL && colon[1] != '\0'; colon = strchr(colon + 1, ':')) {
		auto_free char *half = xcheck(strndup(text, colon - text));

		if (access(half, F_OK) < 0)
			continue;
		if (found >= 0)
			return error_set(
			    err, ABX_BAD_VALUE, "--upload %s could mean %.*s or %s", text, (int)found, text, half);
		found = colon - text;
	}
	return found;
}

int
upload_plan(struct strv *plan, const struct invocation *inv, struct abx_error *err)
{
	js_foreach (item, flag_value(inv, "upload")) {
		const char *text = js_as_string(item);
		ssize_t len = local_length(text, err);

		if (len < 0)
			return -1;
		strv_push(plan, xformat("%s%.*s", text[0] == '-' ? "./" : "", (int)len, text));
		strv_push(plan, path_within(flag_text(inv, "cwd", NULL), text[len] == ':' ? text + len + 1 : "./"));
	}
	return 0;
}

int
upload_planned(const struct connection *connection, const struct strv *plan, struct abx_error *err)
{
	for (size_t i = 0; i < plan->count; i += 2)
		if (upload(connection, plan->items[i], plan->items[i + 1], err) < 0)
			return -1;
	return 0;
}

int
upload_archive(const struct connection *connection, const char *route, const char *query, int fd,
    const struct tar_choices *choices, json_object **ret_answer, struct abx_error *err)
{
	struct sender sender = { connection, .progress = { .verb = "sending", .name = "the archive" } };
	struct stat st;
	int status = begin(&sender, route, NULL, query, err);

	if (status == 0)
		status = fstat(fd, &st) == 0 && S_ISDIR(st.st_mode)
		    ? tar_pack_with(choices, fd, send_bytes, &sender, err)
		    : send_content(&sender, fd, err);
	progress_clear(&sender.progress);
	if (status == 0)
		status = exchange_finish(sender.exchange, ret_answer, err);
	exchange_release(&sender.exchange);
	return status;
}
