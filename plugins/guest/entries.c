/* Describing files: files.stat and files.walk. */
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "plugins/guest/files.h"
#include "plugins/guest/passwd.h"

#define DEPTH_MAX 64

/* A symlink has the type, size and mode of what it points to, if that exists. */
static json_object *
describe(int dir, const char *relative, const char *path, bool *ret_real_folder)
{
	const char *name = strrchr(path, '/') + 1;
	char target[PATH_MAX];
	struct stat st, pointed;
	ssize_t target_len = -1;

	if (fstatat(dir, relative, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return NULL;
	*ret_real_folder = S_ISDIR(st.st_mode);
	if (S_ISLNK(st.st_mode)) {
		target_len = readlinkat(dir, relative, target, sizeof(target));
		if (fstatat(dir, relative, &pointed, 0) == 0)
			st = pointed;
	}
	return js_object(JS_STR("name", is_set(name) ? name : "/"), JS_STR("path", path),
	    JS_STR("type", S_ISDIR(st.st_mode) ? "directory" : "file"), JS_INT("size", st.st_size),
	    JS_STR("mtime", iso_time_format(st.st_mtim.tv_sec * 1000 + st.st_mtim.tv_nsec / 1000000).text),
	    JS_INT("mode", st.st_mode & 07777), JS_STR("owner", passwd_user_name(st.st_uid)),
	    JS_STR("group", passwd_group_name(st.st_gid)),
	    JS_OPTIONAL(JS_OWN("symlink_target", target_len >= 0 ? js_string_len(target, target_len) : NULL)));
}

int
files_stat(struct job *job, struct abx_error *err)
{
	const char *path;
	bool is_folder;

	if (files_begin(job, "path", &path, err) < 0)
		return -1;

	auto_free char *shown = files_absolute(path);
	job->result = describe(AT_FDCWD, path, is_set(shown) ? shown : "/", &is_folder);
	return job->result == NULL ? error_file(err, "cannot find %s", path) : 0;
}

static int
walk(struct job *job, int dir, const char *path, int64_t depth, struct buf *lines, struct abx_error *err)
{
	auto_strv struct strv names = { 0 };

	if (strv_list_folder(&names, dir, ".") < 0)
		return error_file(err, "cannot list %s/", path);
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *child = xformat("%s/%s", path, names.items[i]);
		bool is_folder;
		auto_json json_object *entry = describe(dir, names.items[i], child, &is_folder);

		if (entry == NULL && errno == ENOENT)
			continue; /* it was deleted meanwhile */
		if (entry == NULL)
			return error_file(err, "cannot list %s", child);
		js_write(lines, entry);
		buf_add_text(lines, "\n");
		if (lines->len >= LINK_BLOCK && job_flush(job, lines, err) < 0)
			return -1;
		if (!is_folder || depth == 1)
			continue;

		/* A folder that may not be read is listed, with a mode that says so, but not entered. */
		auto_fd int below = openat(dir, names.items[i], O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (below < 0 && errno != EACCES && errno != ENOENT)
			return error_file(err, "cannot list %s", child);
		if (below >= 0 && walk(job, below, child, depth - 1, lines, err) < 0)
			return -1;
	}
	return 0;
}

int
files_walk(struct job *job, struct abx_error *err)
{
	auto_buf struct buf lines = { 0 };
	const char *path;
	int64_t depth = 1;

	if (files_begin(job, "path", &path, err) < 0 ||
	    js_read(job->params, err, JS_FIELD("depth", &depth, .min = 1, .max = DEPTH_MAX)) < 0)
		return -1;

	auto_free char *shown = files_absolute(path);
	auto_fd int dir = files_open_folder(path, err);
	if (dir < 0 || job_open(job, NULL, err) < 0 || walk(job, dir, shown, depth, &lines, err) < 0)
		return -1;
	return job_flush(job, &lines, err);
}
