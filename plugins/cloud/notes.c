#include "plugins/cloud/notes.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "plugins/cloud/message.h"

#define NOTES_VERSION 1

static char *folder;

void
notes_configure(const char *data_dir)
{
	folder = xformat("%s/checkpoints", data_dir);
}

static char *
path_of(const char *ref)
{
	struct buf path = { 0 };

	buf_printf(&path, "%s/", folder);
	cloud_escape(&path, ref);
	buf_add_text(&path, ".json");
	return buf_take(&path);
}

int
notes_save(const char *ref, json_object *notes, struct abx_error *err)
{
	auto_free char *path = path_of(ref);
	auto_json json_object *file = js_copy(notes);

	js_set(file, JS_INT("version", NOTES_VERSION));
	if ((mkdir(folder, 0700) < 0 && errno != EEXIST) ||
	    write_file_at(AT_FDCWD, path, O_CREAT | O_TRUNC | O_SYNC, 0600, js_print(file, NULL)) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot write %s", path);
	return 0;
}

json_object *
notes_load(const char *ref, struct abx_error *err)
{
	auto_free char *path = path_of(ref);
	size_t len;
	int64_t version;

	auto_free char *text = read_file_at(AT_FDCWD, path, CLOUD_ANSWER_MAX, &len);
	if (text == NULL && errno == ENOENT)
		return js_object();
	if (text == NULL) {
		error_errno(err, ABX_PROVIDER, "cannot read %s", path);
		return NULL;
	}

	auto_json json_object *notes = js_parse(text, len, err);
	if (notes == NULL ||
	    js_read(notes, err, JS_FIELD("version", &version, .required = true, .min = 1, .max = NOTES_VERSION)) < 0) {
		error_recode(err, ABX_PROVIDER, "%s", path);
		return NULL;
	}
	return take(&notes);
}

void
notes_erase(const char *ref)
{
	auto_free char *path = path_of(ref);

	unlink(path);
}
