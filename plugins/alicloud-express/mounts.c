#include "plugins/alicloud-express/mounts.h"

#include <ctype.h>

#define MOUNTS_MAX 100

static bool
is_within(const char *path, const char *folder)
{
	return has_prefix(path, folder) && (path[strlen(folder)] == '\0' || path[strlen(folder)] == '/');
}

static bool
is_mountable(struct js_bytes path)
{
	if (path.len == 0 || strlen(path.data) < path.len || path.data[0] != '/' || path.data[path.len - 1] == '/' ||
	    isspace((unsigned char)path.data[path.len - 1]) || strstr(path.data, "//") != NULL ||
	    strstr(path.data, "/.") != NULL)
		return false;
	for (const char *const *folder = JS_CHOICES("/bin", "/dev", "/opt", "/var"); *folder != NULL; folder++)
		if (is_within(path.data, *folder))
			return false;
	return true;
}

/* paths has those that were admitted before. */
static int
admit(struct strv *paths, json_object *value, struct abx_error *err)
{
	const char *path = js_as_text(value);

	if (!is_mountable(js_as_bytes(value))) {
		error_set(err, ABX_CONFIG, "nothing can be mounted at \"%.200s\"", path);
		return error_suggest(err,
		    "Give a plain absolute path outside /bin, /dev, /opt and /var, with no part that starts with a "
		    "dot.");
	}
	if (paths->count == MOUNTS_MAX)
		return error_set(err, ABX_CONFIG, "there are more than %d mounts", MOUNTS_MAX);
	for (size_t i = 0; i < paths->count; i++)
		if (is_within(path, paths->items[i]) || is_within(paths->items[i], path))
			return error_set(
			    err, ABX_CONFIG, "the mounts %.200s and %.200s overlap", paths->items[i], path);
	strv_push(paths, xstrdup(path));
	return 0;
}

int
mounts_add_to_create(json_object *params, json_object *body, struct abx_error *err)
{
	auto_json json_object *mounts = js_array();
	auto_strv struct strv paths = { 0 };

	js_foreach_member (wish, js_get(params, "volume_mounts")) {
		json_object *mount = js_object(JS_REF("name", wish.value), JS_STR("path", wish.key));

		js_append(mounts, mount);
		if (admit(&paths, js_get(mount, "path"), err) < 0)
			return error_wrap(err, "\"volume_mounts\"");
		if (!is_set(js_as_string(wish.value)))
			return error_set(err, ABX_CONFIG, "\"volume_mounts\" names no volume for %.200s", wish.key);
	}
	if (paths.count > 0)
		js_set(body, JS_REF("volumeMounts", mounts));
	return 0;
}

int
mounts_check_appended(json_object *input, struct abx_error *err)
{
	auto_strv struct strv paths = { 0 };

	js_foreach (mount, js_get(input, "named_volume_mounts"))
		if (admit(&paths, js_get(mount, "path"), err) < 0)
			return -1;
	js_foreach_member (storage, js_get(input, "inline_volume_mounts"))
		js_foreach (point, js_get(storage.value, "mount_points"))
			if (admit(&paths, js_get(point, "mount_dir"), err) < 0)
				return -1;
	return paths.count > 0 ? 0 : error_set(err, ABX_CONFIG, "the input names nothing to mount");
}
