#include "cli/install/payload.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "cli/interrupt.h"
#include "engine/store/digest.h"
#include "epp/js.h"
#include "epp/text.h"
#include "epp/tree.h"

int
payload_count(struct payload_size *size, const char *path, size_t bytes, struct abx_error *err)
{
	if (++size->files > PAYLOAD_FILES_MAX)
		return error_set(err, ABX_INSTALL, "it has more than %d files", PAYLOAD_FILES_MAX);
	if (bytes > PAYLOAD_FILE_MAX)
		return error_set(err, ABX_INSTALL, "%s is larger than %zu MiB", path, PAYLOAD_FILE_MAX / MIB);
	if ((size->bytes += bytes) > PAYLOAD_MAX)
		return error_set(err, ABX_INSTALL, "its files are larger than %zu MiB in all", PAYLOAD_MAX / MIB);
	return 0;
}

/* Whether every system that abx tools run on can hold this path. */
static bool
is_portable(const char *path)
{
	auto_free char *copy = xstrdup(path);

	for (char *rest = copy, *part; (part = strsep(&rest, "/")) != NULL;)
		if (fnmatch("@(*[. ]|@(con|prn|aux|nul|com[1-9]|lpt[1-9])?(.*))", part, FNM_EXTMATCH | FNM_CASEFOLD) ==
		    0)
			return false;
	return strchr(path, '\\') == NULL && utf8_valid(path, strlen(path));
}

static int
check_file(int root, const char *path, json_object *folded_paths, struct payload_size *size, struct abx_error *err)
{
	auto_free char *folded = xstrdup(path);
	struct stat st;

	for (char *c = folded; *c != '\0'; c++)
		*c = (char)tolower((unsigned char)*c);
	if (js_has(folded_paths, folded))
		return error_set(
		    err, ABX_INSTALL, "%s and %s differ only in case", js_as_text(js_get(folded_paths, folded)), path);
	js_set(folded_paths, JS_STR(folded, path));
	if (!is_portable(path))
		return error_set(err, ABX_INSTALL, "the name %s is not portable", path);
	if (fstatat(root, path, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return error_errno(err, ABX_INSTALL, "cannot read %s", path);
	if (st.st_nlink > 1)
		return error_set(err, ABX_INSTALL, "%s is a hard link", path);
	return payload_count(size, path, st.st_size, err);
}

static int
copy_file(int from, int to, const char *path)
{
	auto_fd int original = tree_open_beneath(from, path, O_RDONLY);
	struct stat st;
	ssize_t len;

	if (original < 0 || fstat(original, &st) < 0 || tree_make_parent(to, path, 0700) < 0)
		return -1;

	auto_fd int copy = openat(to, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600 | (st.st_mode & S_IXUSR));
	if (copy < 0)
		return -1;
	for (off_t left = st.st_size; (len = sendfile(copy, original, NULL, left)) > 0;)
		left -= len;
	return (int)len;
}

static int
check_and_copy(const char *from, const char *to, struct abx_error *err)
{
	auto_fd int original = open(from, O_PATH | O_CLOEXEC);
	auto_fd int copy = open(to, O_PATH | O_CLOEXEC);
	auto_json json_object *folded_paths = js_object();
	auto_strv struct strv paths = { 0 };
	struct payload_size size = { 0 };

	if (faccessat(original, "data", F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return error_set(err, ABX_INSTALL, "the top-level name data is kept for the provider's state");
	if (digest_list_tree(from, &paths, err) < 0)
		return -1;
	for (size_t i = 0; i < paths.count; i++)
		if (check_file(original, paths.items[i], folded_paths, &size, err) < 0)
			return -1;
	for (size_t i = 0; i < paths.count; i++) {
		if (copy_file(original, copy, paths.items[i]) < 0)
			return error_errno(err, ABX_INSTALL, "cannot copy %s", paths.items[i]);
		if (interrupt_check(err) < 0)
			return -1;
	}
	return 0;
}

int
payload_copy(const char *from, const char *to, struct abx_error *err)
{
	if (check_and_copy(from, to, err) == 0)
		return 0;
	err->code = ABX_INSTALL;
	return error_suggest(err, "Remove the cause, or use a folder where it is, with --link.");
}
