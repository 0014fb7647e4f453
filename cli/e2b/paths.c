#include "cli/e2b/paths.h"

#include <bsd/string.h>
#include <sys/stat.h>

#include "cli/e2b/as_user.h"

#define TYPE_FOLDER "FILE_TYPE_DIRECTORY"

static const char *
default_user(struct call *call, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_STR("cmd", "id -un")), *result = NULL;
	json_object *facts = call->memo->facts;

	if (!js_has(facts, "user")) {
		if (http_call(call->engine, &result, err, "POST", "/commands/run", .body = body) < 0)
			return NULL;

		const char *said = js_as_text(js_get(result, "stdout"));
		js_set(facts, JS_OWN("user", js_string_len(said, strcspn(said, "\n"))));
	}
	return js_as_string(js_get(facts, "user"));
}

int
paths_drop_default_user(struct call *call, struct abx_error *err)
{
	const char *user = call->user != NULL ? default_user(call, err) : "";

	if (user != NULL && call->user != NULL && streq(call->user, user))
		free(take(&call->user));
	return user != NULL ? 0 : -1;
}

/* name is "." or "~". */
static const char *
folder_of(struct call *call, const char *name, struct abx_error *err)
{
	auto_free char *key = xformat("%s%s", name, call->user ?: "");
	auto_json json_object *entry = NULL;

	if (!js_has(call->memo->facts, key)) {
		if ((entry = paths_stat(call->engine, call->user, name, err)) == NULL)
			return NULL;
		js_set(call->memo->facts, JS_REF(key, js_get(entry, "path")));
	}
	return js_as_text(js_get(call->memo->facts, key));
}

char *
paths_absolute(struct call *call, const char *path, struct abx_error *err)
{
	bool from_home = streq(path, "~") || has_prefix(path, "~/");
	const char *folder = path[0] == '/' ? "" : folder_of(call, from_home ? "~" : ".", err);

	if (folder == NULL)
		return NULL;

	auto_free char *whole = xformat("%s/%s", folder, path + from_home);
	struct buf clean = { 0 };
	for (char *rest = whole, *part; (part = strsep(&rest, "/")) != NULL;)
		if (is_set(part) && !streq(part, "."))
			buf_printf(&clean, "/%s", part);
	if (clean.len == 0)
		buf_add_text(&clean, "/");
	return buf_take(&clean);
}

/* envd's is absolute. */
static json_object *
link_target(json_object *info)
{
	const char *target = js_as_string(js_get(info, "symlink_target")), *path = js_as_text(js_get(info, "path"));
	const char *slash = strrchr(path, '/');

	if (target == NULL || target[0] == '/' || slash == NULL)
		return js_string(target);

	auto_free char *absolute = xformat("%.*s/%s", (int)(slash - path), path, target);
	return js_string(absolute);
}

json_object *
paths_entry(json_object *info)
{
	bool is_folder = streq(js_as_text(js_get(info, "type")), "directory");
	mode_t mode = (mode_t)js_as_number(js_get(info, "mode")) & ACCESSPERMS;
	char permissions[sizeof("drwxrwxrwx ")];

	strmode(mode | (is_folder ? S_IFDIR : S_IFREG), permissions);
	return js_object(JS_REF("name", js_get(info, "name")), JS_REF("path", js_get(info, "path")),
	    JS_STR("type", is_folder ? TYPE_FOLDER : "FILE_TYPE_FILE"),
	    JS_STR("size", js_as_text(js_get(info, "size"))), JS_INT("mode", mode),
	    JS_OWN("permissions", js_string_len(permissions, strcspn(permissions, " "))),
	    JS_OPTIONAL(JS_REF("owner", js_get(info, "owner"))), JS_OPTIONAL(JS_REF("group", js_get(info, "group"))),
	    JS_OPTIONAL(JS_REF("modifiedTime", js_get(info, "modified") ?: js_get(info, "mtime"))),
	    JS_OPTIONAL(JS_OWN("symlinkTarget", link_target(info))));
}

json_object *
paths_stat(const struct connection *engine, const char *user, const char *path, struct abx_error *err)
{
	auto_json json_object *info = NULL;

	if (user != NULL)
		info = as_user_describe(engine, user, path, err);
	else
		http_call(engine, &info, err, "GET", "/files/info", .path = path);
	return info != NULL ? paths_entry(info) : NULL;
}

bool
paths_is_folder(json_object *entry)
{
	return streq(js_as_text(js_get(entry, "type")), TYPE_FOLDER);
}
