/* Snapshots, which are abx's checkpoints, and forks. */
#include "cli/e2b/page.h"
#include "cli/e2b/records.h"
#include "cli/e2b/routes.h"

#define PAGE_SIZE 100
#define RANDOM_NAME_SIZE 21

static int
handle_create(struct call *call, struct abx_error *err)
{
	auto_json json_object *checkpoint = NULL;
	char random[RANDOM_NAME_SIZE];
	const char *name = random;

	random_name(random, sizeof(random));
	if (js_read(call->body, err, JS_FIELD("name", &name)) < 0)
		return -1;

	auto_json json_object *body = js_object(JS_STR("name", name), JS_BOOL("replace", true));
	if (http_call(call->engine, &checkpoint, err, "POST", "/checkpoints", .body = body) < 0)
		return -1;
	return call_reply(call, 201, records_snapshot(checkpoint));
}

static bool
has_value(json_object *checkpoint, const char *key, const char *wanted)
{
	return wanted == NULL || streq(js_as_text(js_get(checkpoint, key)), wanted);
}

static int
handle_list(struct call *call, struct abx_error *err)
{
	auto_json json_object *answer = NULL, *rows = js_array();
	const char *sandbox_id = NULL, *name = NULL;

	if (js_read(call->query, err, JS_FIELD("sandboxID", &sandbox_id), JS_FIELD("name", &name)) < 0 ||
	    http_call(call->engine, &answer, err, "GET", "/checkpoints") < 0)
		return -1;
	js_foreach (checkpoint, js_get(answer, "checkpoints"))
		if (has_value(checkpoint, "sandbox_id", sandbox_id) && has_value(checkpoint, "name", name))
			page_add(rows, js_as_text(js_get(checkpoint, "created_at")),
			    js_as_text(js_get(checkpoint, "name")), records_snapshot(checkpoint));
	return page_reply(call, rows, PAGE_SIZE, err);
}

static int
handle_delete(struct call *call, struct abx_error *err)
{
	const char *name;

	if (js_read(call->path, err, JS_FIELD("name", &name, .required = true)) < 0)
		return -1;

	auto_free char *escaped = http_escape(name), *route = xformat("/checkpoints/%s", escaped);
	return http_call(call->engine, NULL, err, "DELETE", route) < 0 ? -1 : call_reply(call, 204, NULL);
}

static int
handle_fork(struct call *call, struct abx_error *err)
{
	auto_json json_object *answer = NULL;
	auto_json json_object *body =
	    js_object(JS_REF("count", js_get(call->body, "count")), JS_REF("timeout", js_get(call->body, "timeout")));

	if (http_call(call->engine, &answer, err, "POST", "/fork", .body = body) < 0)
		return -1;

	json_object *forks = js_array();
	js_foreach (sandbox, js_get(answer, "sandboxes"))
		js_append(forks, js_object(JS_OWN("sandbox", records_handle(js_get(sandbox, "info")))));
	return call_reply(call, 201, forks);
}

const struct call_route snapshots_routes[] = {
	{ "POST", "/sandboxes/:id/snapshots", CALL_CONTROL, handle_create },
	{ "GET", "/snapshots", CALL_CONTROL, handle_list },
	{ "DELETE", "/templates/:name", CALL_CONTROL, handle_delete },
	{ "POST", "/sandboxes/:id/fork", CALL_CONTROL, handle_fork },
	{ 0 },
};
