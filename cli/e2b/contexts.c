#include "cli/e2b/contexts.h"

#include "cli/e2b/paths.h"
#include "cli/e2b/routes.h"

#define FOLDER_VARIABLE "ABX_FOLDER"

int
contexts_read_language(struct call *call, const char **ret_language, struct abx_error *err)
{
	*ret_language = EPP_CODE_LANGUAGE_DEFAULT;
	if (js_read(call->body, err, JS_FIELD("language", ret_language)) < 0)
		return -1;
	if (streq(*ret_language, "js"))
		*ret_language = "javascript";
	return 0;
}

static json_object *
note_of(struct memo *memo, const char *id)
{
	if (!js_has(memo->contexts, id))
		js_set(memo->contexts, JS_OWN(id, js_object(JS_INT("runs", 0))));
	return js_get(memo->contexts, id);
}

int64_t
contexts_count_run(struct memo *memo, const char *id)
{
	json_object *note = note_of(memo, id);
	int64_t runs = (int64_t)js_as_number(js_get(note, "runs")) + 1;

	js_set(note, JS_INT("runs", runs));
	return runs;
}

static char *
route_of(const char *id, const char *rest)
{
	auto_free char *escaped = http_escape(id);

	return xformat("/code/contexts/%s%s", escaped, rest);
}

/* The engine's contexts all start in the same folder. */
static int
enter_folder(struct call *call, const char *id, const char *language, const char *folder, struct abx_error *err)
{
	static const char *const code[] = {
		"__import__('os').chdir(__import__('os').environ['" FOLDER_VARIABLE "'])",
		"process.chdir(process.env." FOLDER_VARIABLE ")",
		"cd -- \"$" FOLDER_VARIABLE "\"",
	};
	int index = list_index(JS_CHOICES("python", "javascript", "bash"), language);

	if (index < 0)
		return call_unimplemented(err, "\"cwd\" for this language");

	auto_json json_object *result = NULL;
	auto_json json_object *body = js_object(JS_STR("context_id", id), JS_STR("code", code[index]),
	    JS_OWN("envs", js_object(JS_STR(FOLDER_VARIABLE, folder))));
	if (http_call(call->engine, &result, err, "POST", "/code/run", .body = body) < 0)
		return -1;
	if (js_as_number(js_get(result, "exit_code")) != 0)
		return error_set(err, ABX_BAD_VALUE, "\"cwd\" is no folder that the context can enter: %s", folder);
	js_set(note_of(call->memo, id), JS_STR("cwd", folder), JS_STR("language", language));
	return 0;
}

static json_object *
describe(struct memo *memo, json_object *context, const char *default_folder)
{
	const char *id = js_as_text(js_get(context, "contextId"));

	return js_object(JS_STR("id", id), JS_REF("language", js_get(context, "language")),
	    JS_STR("cwd", js_as_string(js_get(js_get(memo->contexts, id), "cwd")) ?: default_folder));
}

static int
handle_create(struct call *call, struct abx_error *err)
{
	const char *language, *given = "";
	struct abx_error ignored;

	if (contexts_read_language(call, &language, err) < 0 || js_read(call->body, err, JS_FIELD("cwd", &given)) < 0)
		return -1;

	auto_json json_object *context = NULL, *body = js_object(JS_STR("language", language));
	auto_free char *folder = paths_absolute(call, given, err);
	if (folder == NULL || http_call(call->engine, &context, err, "POST", "/code/contexts", .body = body) < 0)
		return -1;

	const char *id = js_as_text(js_get(context, "contextId"));
	if (!is_set(given) || enter_folder(call, id, language, folder, err) == 0)
		return call_reply(call, 200, describe(call->memo, context, folder));

	auto_free char *route = route_of(id, "");
	fiber_shield(true);
	http_call(call->engine, NULL, &ignored, "DELETE", route);
	fiber_shield(false);
	return -1;
}

static int
handle_list(struct call *call, struct abx_error *err)
{
	auto_free char *folder = paths_absolute(call, "", err);
	auto_json json_object *answer = NULL;

	if (folder == NULL || http_call(call->engine, &answer, err, "GET", "/code/contexts") < 0)
		return -1;

	json_object *contexts = js_array();
	js_foreach (context, js_get(answer, "contexts"))
		js_append(contexts, describe(call->memo, context, folder));
	return call_reply(call, 200, contexts);
}

static int
change(struct call *call, bool restarts, struct abx_error *err)
{
	struct buf null = { 0 };
	const char *id;

	if (js_read(call->path, err, JS_FIELD("context", &id, .required = true)) < 0)
		return -1;

	auto_free char *route = route_of(id, restarts ? "/restart" : "");
	if (http_call(call->engine, NULL, err, restarts ? "POST" : "DELETE", route) < 0)
		return -1;

	auto_json json_object *before = js_ref(js_get(call->memo->contexts, id));
	js_remove(call->memo->contexts, id);
	if (restarts && js_has(before, "cwd") &&
	    enter_folder(call, id, js_as_string(js_get(before, "language")), js_as_string(js_get(before, "cwd")), err) <
		0)
		return -1;
	buf_add_text(&null, "null");
	return call_reply_text(call, 200, "application/json", &null);
}

static int
handle_restart(struct call *call, struct abx_error *err)
{
	return change(call, true, err);
}

static int
handle_delete(struct call *call, struct abx_error *err)
{
	return change(call, false, err);
}

const struct call_route contexts_routes[] = {
	{ "POST", "/contexts", CALL_CODE, handle_create },
	{ "GET", "/contexts", CALL_CODE, handle_list },
	{ "POST", "/contexts/:context/restart", CALL_CODE, handle_restart },
	{ "DELETE", "/contexts/:context", CALL_CODE, handle_delete },
	{ 0 },
};
