#include "epp/shell_verbs.h"

#include <libgen.h>
#include <sys/stat.h>

#include "epp/embed.h"

#define ENTRY_END "//\n"

EMBED(shell_files_text, "epp/shell_verbs.min");

const char *
shell_verbs_script(void)
{
	return shell_files_text;
}

const char *
shell_verbs_name_in(const char *path)
{
	return strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
}

int
shell_verbs_check_writable(const char *path, struct abx_error *err)
{
	if (list_index(JS_CHOICES("", ".", ".."), shell_verbs_name_in(path)) >= 0 || streq(path, "~"))
		return error_set(err, ABX_BAD_PATH, "%s names a directory", path);
	return 0;
}

int
shell_verbs_check_removable(const char *path, struct abx_error *err)
{
	auto_free char *copy = xstrdup(path);

	if (list_index(JS_CHOICES("/", ".", ".."), basename(copy)) >= 0 || streq(copy, "~"))
		return error_set(err, ABX_BAD_VALUE, "\"path\" must end in a name: %s will not be removed", path);
	return 0;
}

/* The tools tell the cause only in words, at the end of their message. */
void
shell_verbs_classify(int status, struct abx_error *err)
{
	static const struct {
		const char *words;
		enum abx_code code;
	} causes[] = { { "No such file or directory", ABX_NO_FILE }, { "Permission denied", ABX_PERMISSION },
		{ "Operation not permitted", ABX_PERMISSION }, { "Read-only file system", ABX_PERMISSION },
		{ "Not a directory", ABX_BAD_PATH }, { "Is a directory", ABX_BAD_PATH },
		{ "File exists", ABX_BAD_PATH }, { "Directory not empty", ABX_BAD_PATH },
		{ "File name too long", ABX_BAD_PATH } };

	if (status == SHELL_VERBS_BAD_PATH)
		err->code = ABX_BAD_PATH;
	for (size_t i = 0, len = strlen(err->msg); i < countof(causes); i++)
		if (streq(err->msg + len - min_size(len, strlen(causes[i].words)), causes[i].words))
			err->code = causes[i].code;
}

json_object *
shell_verbs_read_entry(char **cursor, const char *end, const char *folder)
{
	char *text = *cursor, *target = NULL;

	if (text < end && *text == '@') {
		target = text + 1;
		text += strlen(text) + 1;
	}

	char *stop = text < end ? strstr(text, ENTRY_END) : NULL;
	if (stop == NULL)
		return NULL;
	*cursor = stop + strlen(ENTRY_END);
	*stop = '\0';
	if (is_set(target))
		target[strlen(target) - 1] = '\0';

	int64_t mode = strtoll(text, &text, 16), size = strtoll(text, &text, 10), mtime = strtoll(text, &text, 10);
	text += *text == ' ';

	const char *owner = strsep(&text, ":"), *group = strsep(&text, ":");
	if (text == NULL)
		return NULL;

	auto_free char *path = *text == '.' ? xformat("%s%s", folder, text + 1) : xstrdup(text);
	return js_object(JS_STR("name", shell_verbs_name_in(path)), JS_STR("path", path),
	    JS_STR("type", S_ISDIR(mode) ? "directory" : "file"), JS_INT("size", size), JS_INT("mode", mode & 07777),
	    JS_STR("owner", owner), JS_STR("group", group),
	    JS_STR("mtime", iso_time_format(mtime % UINT32_MAX * 1000).text),
	    JS_OPTIONAL(JS_STR("symlink_target", target)));
}
