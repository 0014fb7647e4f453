#include "engine/state/record.h"

#include <strings.h>

/* Plugins are loose about optional members, so one of the wrong type counts as absent. */

static const char *
text_or(json_object *object, const char *key, const char *fallback)
{
	const char *text = js_as_string(js_get(object, key));

	return text != NULL ? text : fallback;
}

static json_object *
int_or_null(json_object *object, const char *key)
{
	json_object *value = js_get(object, key);

	return js_is(value, json_type_int) ? js_ref(value) : NULL;
}

static json_object *
time_or_null(json_object *object, const char *key, int64_t *ret_ms)
{
	return iso_time_parse(text_or(object, key, ""), ret_ms) ? js_string(iso_time_format(*ret_ms).text) : NULL;
}

json_object *
record_sandbox_info(json_object *record, struct abx_error *err)
{
	const char *id, *status = text_or(record, "status", "");
	int64_t start_ms, end_ms;

	if (js_read(record, err, JS_FIELD("sandbox_id", &id, .required = true)) < 0)
		return NULL;
	if (strchr(id, '/') != NULL) {
		error_set(err, ABX_BAD_VALUE, "\"sandbox_id\" must not hold a slash");
		return NULL;
	}

	json_object *metadata = js_object();
	js_foreach_member (member, js_get(record, "metadata"))
		if (!streq(member.key, RECORD_TAG))
			js_set(metadata, JS_STR(member.key, js_as_text(member.value)));

	json_object *start = time_or_null(record, "created_at", &start_ms),
		    *end = time_or_null(record, "expires_at", &end_ms);
	int64_t timeout = start != NULL && end != NULL && end_ms > start_ms ? (end_ms - start_ms + 500) / 1000 : 0;
	return js_object(JS_STR("sandbox_id", id), JS_STR("template", text_or(record, "template", "")),
	    JS_STR("status", list_index(SANDBOX_STATUSES, status) >= 0 ? status : "running"), JS_NULL("alias_name"),
	    JS_NULL("envd_version"), JS_NULL("client_id"), JS_NULL("account_id"), JS_NULL("user_id"),
	    JS_NULL("reported_domain"), JS_NULL("envd_url"), JS_NULL("envd_access_token"), JS_OWN("started_at", start),
	    JS_OWN("end_at", end), JS_OWN("cpu_count", int_or_null(record, "cpu")),
	    JS_OWN("memory_mb", int_or_null(record, "memory")), JS_OWN("disk_size_mb", int_or_null(record, "disk")),
	    JS_NULL("lifecycle"), JS_OWN("metadata", metadata), JS_INT("timeout", timeout),
	    JS_STR("region", text_or(record, "region", "")));
}

json_object *
record_sandbox(json_object *record, const char *provider, struct abx_error *err)
{
	json_object *info = record_sandbox_info(record, err);

	if (info == NULL)
		return NULL;
	return js_object(JS_REF("sandbox_id", js_get(info, "sandbox_id")), JS_STR("provider", provider),
	    JS_STR("url", ""), JS_REF("status", js_get(info, "status")), JS_OWN("info", info));
}

json_object *
record_file_info(json_object *entry, struct abx_error *err)
{
	bool is_folder = list_index(JS_CHOICES("dir", "directory"), text_or(entry, "type", "")) >= 0;
	json_object *size = js_get(entry, "size");
	int64_t modified_ms;

	if (!js_is(entry, json_type_object)) {
		error_set(err, ABX_BAD_VALUE, "a file's entry must be an object");
		return NULL;
	}
	return js_object(JS_STR("name", text_or(entry, "name", "")), JS_STR("path", text_or(entry, "path", "")),
	    JS_STR("type", is_folder ? "directory" : "file"),
	    JS_OWN("size", js_is(size, json_type_int) ? js_ref(size) : js_int(0)),
	    JS_OWN("modified", time_or_null(entry, "mtime", &modified_ms)), JS_OWN("mode", int_or_null(entry, "mode")),
	    JS_STR("symlink_target", text_or(entry, "symlink_target", NULL)),
	    JS_OPTIONAL(JS_STR("owner", text_or(entry, "owner", NULL))),
	    JS_OPTIONAL(JS_STR("group", text_or(entry, "group", NULL))));
}

json_object *
record_process_info(json_object *process, struct abx_error *err)
{
	json_object *pid = js_get(process, "pid");

	if (!js_is(pid, json_type_int) && !js_is(pid, json_type_string)) {
		error_set(err, ABX_BAD_VALUE, "\"pid\" must be an integer or a string");
		return NULL;
	}
	return js_object(JS_REF("pid", pid), JS_STR("command", text_or(process, "command", "")),
	    JS_STR("status", text_or(process, "status", "running")));
}

static int
check_endpoint(const char *url, json_object *headers, struct abx_error *err)
{
	const char *authority = has_prefix(url, "http://") || has_prefix(url, "https://") ? strchr(url, '/') + 2 : NULL;

	if (authority == NULL || authority[strcspn(authority, "@/?")] == '@' || strchr(url, '#') != NULL)
		return error_set(err, ABX_BAD_VALUE, "\"url\" must be http or https, with no user or fragment");
	js_foreach_member (header, headers) {
		if (strpbrk(header.key, "\r\n:") != NULL || strpbrk(js_as_string(header.value), "\r\n") != NULL)
			return error_set(err, ABX_BAD_VALUE, "\"headers\" holds a line break");
		for (const char *const *name = JS_CHOICES("Host", "Cookie", "X-API-Key", "Proxy-Authorization");
		     *name != NULL; name++)
			if (strcasecmp(header.key, *name) == 0)
				return error_set(err, ABX_BAD_VALUE, "\"headers\" may not hold %s", *name);
	}
	return 0;
}

json_object *
record_endpoint(json_object *result, struct abx_error *err)
{
	const char *url, *path_mode = "prefix";
	json_object *headers = NULL;
	int64_t expires_ms;

	if (js_read(result, err, JS_FIELD("url", &url, .required = true),
		JS_FIELD("headers", &headers, .shape = JS_STRING_MAP),
		JS_FIELD("path_mode", &path_mode, .choices = JS_CHOICES("prefix", "operation-signed"))) < 0 ||
	    check_endpoint(url, headers, err) < 0)
		return NULL;
	return js_object(JS_STR("url", url), JS_OWN("headers", js_copy(headers)),
	    JS_STR("authentication_audience", "gateway"), JS_STR("path_mode", path_mode),
	    JS_OPTIONAL(JS_OWN("expires_at", time_or_null(result, "expires_at", &expires_ms))));
}

json_object *
record_list(json_object *result, const char *key, json_object *(*convert)(json_object *, struct abx_error *),
    struct abx_error *err)
{
	auto_json json_object *converted = js_array();
	json_object *items;

	if (js_read(result, err, JS_FIELD(key, &items, .required = true, .shape = JS_ARRAY)) < 0)
		return NULL;
	js_foreach (item, items) {
		json_object *info = convert(item, err);

		if (info == NULL)
			return NULL;
		js_append(converted, info);
	}
	return take(&converted);
}

json_object *
record_sandbox_page(json_object *result, json_object *seen, struct abx_error *err)
{
	auto_json json_object *page = record_list(result, "sandboxes", record_sandbox_info, err);
	auto_json json_object *fresh = js_array();

	if (page == NULL)
		return NULL;
	js_foreach (info, page) {
		const char *id = js_as_text(js_get(info, "sandbox_id"));

		if (!js_has(seen, id))
			js_append(fresh, js_ref(info));
		js_set(seen, JS_BOOL(id, true));
	}
	if (js_count(page) > 0 && js_count(fresh) == 0 && is_set(js_as_string(js_get(result, "next")))) {
		error_set(err, ABX_BAD_VALUE, "a page of sandboxes repeats earlier ones");
		return NULL;
	}
	return take(&fresh);
}
