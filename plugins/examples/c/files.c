#include <epp/tree.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "sandbox.h"

static int
failed(struct epp_call *call, const char *key, struct abx_error *err)
{
	return error_file(err, "%s", js_as_text(js_get(call->params, key)));
}

int
files_download(struct epp_call *call, struct abx_error *err)
{
	auto_free char *path = sandbox_locate(call, "path", err);
	auto_fd int fd = path != NULL ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	char block[64 * KIB];
	struct stat st;
	ssize_t len;

	if (fd < 0 || fstat(fd, &st) < 0)
		return path == NULL ? -1 : failed(call, "path", err);

	auto_json json_object *info = js_object(JS_INT("size", st.st_size));
	if (epp_open(call, info, err) < 0)
		return -1;
	while ((len = read(fd, block, sizeof(block))) > 0)
		if (epp_write(call, EPP_OUT, block, len, err) < 0)
			return -1;
	return len < 0 ? failed(call, "path", err) : 0;
}

int
files_upload(struct epp_call *call, struct abx_error *err)
{
	auto_free char *path = sandbox_locate(call, "path", err);
	struct stat old;
	int64_t mode = path != NULL && stat(path, &old) == 0 ? old.st_mode & 0777 : 0644;
	char block[64 * KIB];
	ssize_t len;

	if (path == NULL || js_read(call->params, err, JS_FIELD("mode", &mode, .max = 0777)) < 0)
		return -1;

	char *name = strrchr(path, '/');
	*name++ = '\0';
	auto_fd int dir = tree_make(AT_FDCWD, path, 0755) < 0 ? -1 : open(path, O_PATH | O_CLOEXEC);
	auto_draft struct draft draft = DRAFT_NONE;
	if (dir < 0 || draft_open(&draft, dir, mode) < 0)
		return failed(call, "path", err);
	if (epp_open(call, NULL, err) < 0)
		return -1;
	while ((len = epp_read(call, block, sizeof(block), err)) > 0)
		if (write_all(draft.fd, block, len) < 0)
			return failed(call, "path", err);
	if (len < 0)
		return -1;
	return draft_commit(&draft, name) < 0 ? failed(call, "path", err) : 0;
}

static json_object *
describe(const char *path, const char *shown)
{
	struct stat st;

	if (lstat(path, &st) < 0)
		return NULL;
	return js_object(JS_STR("name", strrchr(path, '/') + 1), JS_STR("path", shown),
	    JS_STR("type", S_ISDIR(st.st_mode) ? "directory" : "file"), JS_INT("size", st.st_size));
}

int
files_stat(struct epp_call *call, struct abx_error *err)
{
	auto_free char *path = sandbox_locate(call, "path", err);

	if (path == NULL)
		return -1;
	call->result = describe(path, js_as_text(js_get(call->params, "path")));
	return call->result == NULL ? failed(call, "path", err) : 0;
}

int
files_list(struct epp_call *call, struct abx_error *err)
{
	auto_free char *path = sandbox_locate(call, "path", err);
	const char *folder = js_as_text(js_get(call->params, "path"));
	auto_strv struct strv names = { 0 };

	if (path == NULL || strv_list_folder(&names, AT_FDCWD, path) < 0)
		return path == NULL ? -1 : failed(call, "path", err);

	json_object *entries = js_array();
	call->result = js_object(JS_OWN("entries", entries));
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *child = xformat("%s/%s", path, names.items[i]);
		auto_free char *shown = xformat("%s/%s", streq(folder, "/") ? "" : folder, names.items[i]);
		json_object *entry = describe(child, shown);

		if (entry != NULL)
			js_append(entries, entry);
	}
	return 0;
}

int
files_mkdir(struct epp_call *call, struct abx_error *err)
{
	auto_free char *path = sandbox_locate(call, "path", err);

	if (path == NULL)
		return -1;
	return tree_make(AT_FDCWD, path, 0755) < 0 ? failed(call, "path", err) : 0;
}

int
files_move(struct epp_call *call, struct abx_error *err)
{
	auto_free char *source = sandbox_locate(call, "source", err);
	auto_free char *destination = sandbox_locate(call, "destination", err);

	if (source == NULL || destination == NULL)
		return -1;
	return rename(source, destination) < 0 ? failed(call, "source", err) : 0;
}

int
files_remove(struct epp_call *call, struct abx_error *err)
{
	auto_free char *path = sandbox_locate(call, "path", err);

	if (path == NULL)
		return -1;
	return tree_remove(AT_FDCWD, path) < 0 ? failed(call, "path", err) : 0;
}
