#include "plugins/cloud/memo.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

#include "plugins/cloud/message.h"

#define TEXTS_MAX 16384
#define NOTES_VERSION 1

static json_object *texts;
static pthread_mutex_t texts_lock = PTHREAD_MUTEX_INITIALIZER;

void
memo_set(const char *id, const char *text)
{
	pthread_mutex_lock(&texts_lock);
	if (js_count(texts) >= TEXTS_MAX)
		js_release(&texts);
	texts = js_set_members(texts, JS_MEMBERS(JS_STR(id, text)));
	pthread_mutex_unlock(&texts_lock);
}

char *
memo_get(const char *id)
{
	pthread_mutex_lock(&texts_lock);
	char *text = xstrdup(js_as_string(js_get(texts, id)));
	pthread_mutex_unlock(&texts_lock);
	return text;
}

static char *
path_of(const char *data_dir, const char *ref)
{
	struct buf path = { 0 };

	buf_printf(&path, "%s/checkpoints/", data_dir);
	cloud_escape(&path, ref);
	buf_add_text(&path, ".json");
	return buf_take(&path);
}

int
memo_save(const char *data_dir, const char *ref, json_object *notes, struct abx_error *err)
{
	auto_free char *folder = xformat("%s/checkpoints", data_dir), *path = path_of(data_dir, ref);
	auto_json json_object *file = js_copy(notes);

	js_set(file, JS_INT("version", NOTES_VERSION));
	if ((mkdir(folder, 0700) < 0 && errno != EEXIST) ||
	    write_file_at(AT_FDCWD, path, O_CREAT | O_TRUNC | O_SYNC, 0600, js_print(file, NULL)) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot write %s", path);
	return 0;
}

json_object *
memo_load(const char *data_dir, const char *ref, struct abx_error *err)
{
	auto_free char *path = path_of(data_dir, ref);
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
memo_erase(const char *data_dir, const char *ref)
{
	auto_free char *path = path_of(data_dir, ref);

	unlink(path);
}
