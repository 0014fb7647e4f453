#include "plugins/envd/code.h"

#include "epp/base64.h"
#include "plugins/cloud/feed.h"
#include "plugins/envd/connect.h"
#include "plugins/envd/transfer.h"

#define FIGURES_MAX 1000
#define KERNEL_START_MS 60000

/* The interpreter's own errors are plain text, and a proxy's are JSON or HTML. */
static void
explain(const struct cloud *, int status, json_object *body, struct abx_error *err)
{
	bool is_own = body == NULL && strstr(err->msg, "<html") == NULL;

	if (status == 404 && (!is_own || strcasestr(err->msg, "context") == NULL))
		err->code = ABX_NETWORK;
	else if (status == 500 && is_own)
		err->code = ABX_CODE_EXECUTION;
	if (status == 502 || err->code == ABX_NETWORK)
		error_suggest(
		    err, "Code runs only in a template that has the interpreter, such as code-interpreter-v1.");
}

static void
aim(struct connect_peer *peer, const struct envd *envd)
{
	connect_to_interpreter(peer, envd);
	peer->cloud.explain = explain;
}

static json_object *
ask(const struct envd *envd, struct cloud_request request, struct abx_error *err)
{
	struct connect_peer peer;

	aim(&peer, envd);
	request.silence_ms = KERNEL_START_MS;
	return cloud_json(&peer.cloud, &request, err);
}

static json_object *
create_context(const void *envd, const char *language, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_STR("language", language));

	return ask(envd, (struct cloud_request){ "POST", "/contexts", .json = body }, err);
}

static json_object *
list_contexts(const void *envd, struct epp_call *call, struct abx_error *err)
{
	return ask(envd, (struct cloud_request){ "GET", "/contexts", .call = call }, err);
}

static int
tell_context(const struct envd *envd, const char *method, const char *path, const char *id, struct abx_error *err)
{
	auto_json json_object *answer = ask(envd, (struct cloud_request){ method, path, .args = CLOUD_ARGS(id) }, err);

	return answer != NULL ? 0 : -1;
}

static int
restart_context(const void *envd, const char *id, struct abx_error *err)
{
	return tell_context(envd, "POST", "/contexts/{}/restart", id, err);
}

static int
delete_context(const void *envd, const char *id, struct abx_error *err)
{
	return tell_context(envd, "DELETE", "/contexts/{}", id, err);
}

/* Without a name, the file is called as in the sandbox. */
static int
save_file(const struct envd *envd, json_object *result, const char *name, const char *suffix, const char *mime_type,
    struct js_bytes content, struct abx_error *err)
{
	char unique[13];

	random_name(unique, sizeof(unique));

	auto_free char *path = xformat("/tmp/abx-figure-%s.%s", unique, suffix);
	js_append(js_get(result, "output_files"),
	    js_object(JS_STR("name", name ?: strrchr(path, '/') + 1), JS_STR("path", path),
		JS_INT("size", (int64_t)content.len), JS_STR("mime_type", mime_type)));
	return transfer_save(envd, path, content, TRANSFER_KEEP_MODE, err);
}

/* A picture among the results becomes a file in the sandbox. */
static int
save_figure(const struct envd *envd, json_object *event, json_object *result, struct abx_error *err)
{
	static const struct {
		const char *key, *mime_type;
		bool is_text;
	} formats[] = { { "png", "image/png", false }, { "jpeg", "image/jpeg", false },
		{ "svg", "image/svg+xml", true }, { "pdf", "application/pdf", false } };
	auto_buf struct buf content = { 0 };
	size_t i = 0;

	while (i < countof(formats) && !js_is(js_get(event, formats[i].key), json_type_string))
		i++;
	if (i == countof(formats))
		return 0;
	if (js_count(js_get(result, "output_files")) >= FIGURES_MAX) {
		js_set(result, JS_BOOL("truncated", true));
		return 0;
	}

	struct js_bytes text = js_as_bytes(js_get(event, formats[i].key));
	if (formats[i].is_text)
		buf_add(&content, text.data, text.len);
	else if (!base64_parse(&content, text.data, text.len))
		return error_set(err, ABX_PROVIDER, "the code interpreter sent a picture that is not base64");
	return save_file(envd, result, NULL, formats[i].key, formats[i].mime_type,
	    (struct js_bytes){ buf_text(&content), content.len }, err);
}

static int
report_exception(const struct envd *envd, const struct cell *cell, json_object *event, struct abx_error *err)
{
	const char *name = js_as_string(js_get(event, "name")), *value = js_as_string(js_get(event, "value"));
	const char *traceback = js_as_string(js_get(event, "traceback"));
	auto_buf struct buf json = { 0 };

	js_set(cell->call->result, JS_BOOL("state_lost", streq(name ?: "", "UnexpectedEndOfExecution")));
	if (!cell->is_rich)
		return cell_report_exception(cell, name, value, traceback, err);
	js_set(cell->call->result, JS_INT("exit_code", 1));
	cell_describe_exception(name, value, traceback, &json);
	return save_file(envd, cell->call->result, "error.json", "json", "application/json",
	    (struct js_bytes){ json.data, json.len }, err);
}

/* 1 for the last event. */
static int
take_event(const struct envd *envd, const struct cell *cell, const char *line, size_t len, struct abx_error *err)
{
	auto_json json_object *event = js_parse(line, len, err);
	const char *type = cloud_text(event, "type");
	struct js_bytes text = js_as_bytes(js_get(event, "text"));

	if (event == NULL)
		return error_recode(err, ABX_PROVIDER, "a line from the code interpreter");
	if (streq(type, "error"))
		return report_exception(envd, cell, event, err);
	if (!streq(type, "result"))
		return streq(type, "end_of_execution") ? 1 : cell_take_output(cell, event, err);

	bool is_value = js_is_bool(js_get(event, "is_main_result"), true) && text.len > 0;
	struct js_bytes html = js_as_bytes(js_get(event, "html"));
	if (is_value)
		cell_keep_value(cell, text);
	if (is_value && cell->is_rich && html.len > 0 &&
	    save_file(envd, cell->call->result, "value.html", "html", "text/html", html, err) < 0)
		return -1;
	return save_figure(envd, event, cell->call->result, err);
}

static int
follow(const struct envd *envd, const struct cell *cell, struct feed *events, struct abx_error *err)
{
	int status = 0;
	size_t len;

	while (status == 0 && !events->ended) {
		int ready = feed_await(events, cell->deadline_ms, err);

		if (ready <= 0)
			return ready < 0 ? -1 : error_set(err, ABX_PROVIDER_TIMEOUT, "late");
		for (const char *line; status == 0 && (line = feed_line(events, &len)) != NULL;)
			status = take_event(envd, cell, line, len, err);
	}
	/* Only a connection whose answer was read to its end can be used again. */
	if (status > 0)
		feed_await(events, cell->deadline_ms, err);
	/* A dead kernel's error is the last that some versions send. */
	if (status == 0 && !js_is_bool(js_get(cell->call->result, "state_lost"), true))
		return error_set(err, ABX_CONNECTION, "the code interpreter's answer broke off before its end");
	return status < 0 ? -1 : 0;
}

static json_object *
describe(const struct envd *envd, const struct cell *cell)
{
	auto_json json_object *envs = js_copy(envd->envs);

	js_foreach_member (variable, cell->envs)
		js_set(envs, JS_REF(variable.key, variable.value));
	return js_object(JS_OWN("code", js_string_len(cell->code.data, cell->code.len)),
	    JS_STR(cell->context_id != NULL ? "context_id" : "language", cell->context_id ?: cell->language),
	    JS_OPTIONAL(JS_REF("env_vars", js_count(envs) > 0 ? envs : NULL)));
}

/* The interpreter has no timeout of its own; it interrupts the code when its client hangs up. */
static int
execute(const void *envd, const struct cell *cell, struct abx_error *err)
{
	auto_json json_object *body = describe(envd, cell);
	const struct cloud_request request = { "POST", "/execute", .json = body, .call = cell->call,
		.silence_ms = cell->timeout_s * 1000 };
	struct connect_peer peer;

	aim(&peer, envd);
	js_set(cell->call->result, JS_OWN("output_files", js_array()));

	auto_feed struct feed events = { .stream = cloud_open(&peer.cloud, &request, err) };
	if (events.stream != NULL && epp_open(cell->call, NULL, err) == 0 && follow(envd, cell, &events, err) == 0)
		return 0;
	if (!cell_timed_out(cell, err) && err->code == ABX_EXECUTION)
		err->code = ABX_CODE_EXECUTION;
	return -1;
}

const struct interpreter_driver code_driver = { create_context, delete_context, list_contexts, execute,
	.restart_context = restart_context };
