/* The interpreter's /execute: a run of code as lines of JSON. */
#include "cli/code.h"
#include "cli/e2b/contexts.h"
#include "cli/e2b/routes.h"
#include "epp/base64.h"

#define RESULT_MAX (32 * MIB)
#define KEEPALIVE_S 5
#define LOST_INTERPRETER "UnexpectedEndOfExecution"

static const struct form {
	const char *mime_type, *member;
	bool is_binary;
} forms[] = {
	{ "text/html", "html", false },
	{ "text/markdown", "markdown", false },
	{ "text/latex", "latex", false },
	{ "image/svg+xml", "svg", false },
	{ "image/png", "png", true },
	{ "image/jpeg", "jpeg", true },
	{ "application/pdf", "pdf", true },
};

static int
download(struct call *call, json_object *file, struct buf *content, struct abx_error *err)
{
	const char *path = js_as_text(js_get(file, "path"));

	if (http_read_file(call->engine, path, 0, RESULT_MAX + 1, content, err) < 0)
		return -1;
	if (content->len > RESULT_MAX)
		return error_set(err, ABX_TOO_LARGE, "a result is over the limit of %zu MiB: read %s instead",
		    RESULT_MAX / MIB, path);
	return 0;
}

static int
add_form(struct call *call, json_object *result, json_object *file, struct abx_error *err)
{
	auto_buf struct buf content = { 0 }, encoded = { 0 };

	for (const struct form *form = forms; form < forms + countof(forms); form++) {
		if (!streq(form->mime_type, js_as_text(js_get(file, "mime_type"))))
			continue;
		if (download(call, file, &content, err) < 0)
			return -1;
		if (form->is_binary)
			base64_add(&encoded, content.data, content.len);

		struct buf *text = form->is_binary ? &encoded : &content;
		js_set(result, JS_OWN(form->member, js_string_len(buf_text(text), text->len)));
	}
	return 0;
}

/* E2B shows a string without its quotes. */
static json_object *
unquoted(struct js_bytes text)
{
	size_t quoted = text.len >= 2 && strchr("'\"", text.data[0]) != NULL && text.data[text.len - 1] == text.data[0];

	return js_string_len(text.data + quoted, text.len - 2 * quoted);
}

static bool
is_named(json_object *file, const char *prefix)
{
	return has_prefix(js_as_text(js_get(file, "name")), prefix);
}

/* The value in all its forms, and then each figure. */
static int
send_results(struct call *call, json_object *exit, struct abx_error *err)
{
	auto_json json_object *value = js_object(JS_STR("type", "result"), JS_BOOL("is_main_result", true),
	    JS_OWN("text", unquoted(js_as_bytes(js_get(exit, "text")))));

	js_foreach (file, js_get(exit, "output_files"))
		if (is_named(file, "value.") && add_form(call, value, file, err) < 0)
			return -1;
	if (js_is_bool(js_get(exit, "has_value"), true) && call_send(call, take(&value), err) < 0)
		return -1;
	js_foreach (file, js_get(exit, "output_files")) {
		auto_json json_object *figure = js_object(
		    JS_STR("type", "result"), JS_BOOL("is_main_result", false), JS_REF("text", js_get(file, "name")));

		if (!is_named(file, "value.") && !is_named(file, "error.") &&
		    (add_form(call, figure, file, err) < 0 || call_send(call, take(&figure), err) < 0))
			return -1;
	}
	return 0;
}

static int
send_error(struct call *call, const char *name, const char *value, const char *traceback, struct abx_error *err)
{
	return call_send(call,
	    js_object(
		JS_STR("type", "error"), JS_STR("name", name), JS_STR("value", value), JS_STR("traceback", traceback)),
	    err);
}

static int
send_exception(struct call *call, json_object *file, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };
	auto_json json_object *error =
	    download(call, file, &text, err) < 0 ? NULL : js_parse(buf_text(&text), text.len, err);

	if (error == NULL)
		return -1;
	return send_error(call, js_as_text(js_get(error, "name")), js_as_text(js_get(error, "value")),
	    js_as_text(js_get(error, "traceback")), err);
}

static int
send_failure(struct call *call, json_object *exit, struct abx_error *err)
{
	const char *exit_code = js_as_text(js_get(exit, "exit_code"));

	js_foreach (file, js_get(exit, "output_files"))
		if (is_named(file, "error."))
			return send_exception(call, file, err);
	if (streq(exit_code, "0"))
		return 0;
	if (js_is_bool(js_get(exit, "state_lost"), true))
		return send_error(
		    call, LOST_INTERPRETER, "the interpreter ended, and the context has lost its state", "", err);
	return send_error(call, "ExitCode", exit_code, "", err);
}

static int
send_output(int stream, json_object *text, void *call, struct abx_error *err)
{
	return call_send(call,
	    js_object(JS_STR("type", stream == 0 ? "stdout" : "stderr"), JS_REF("text", text),
		JS_INT("timestamp", wall_ms() * 1000000)),
	    err);
}

static int
follow(struct call *call, struct sse *sse, struct abx_error *err)
{
	auto_json json_object *exit = code_follow(sse, send_output, call, err);
	auto_json json_object *notice =
	    js_has(exit, "truncated") ? js_string("abx: the text of the result is cut short\n") : NULL;

	if (exit == NULL || (notice != NULL && send_output(1, notice, call, err) < 0))
		return -1;
	return send_results(call, exit, err) < 0 ? -1 : send_failure(call, exit, err);
}

static int
handle_execute(struct call *call, struct abx_error *err)
{
	const char *language, *context = NULL;
	json_object *variables = NULL;
	struct js_bytes code;

	if (contexts_read_language(call, &language, err) < 0 ||
	    js_read(call->body, err, JS_FIELD("code", &code, .required = true), JS_FIELD("context_id", &context),
		JS_FIELD("env_vars", &variables, .shape = JS_ENVIRONMENT)) < 0)
		return -1;
	if (context != NULL && js_get(call->body, "language") != NULL)
		return error_set(err, ABX_BAD_VALUE, "give \"context_id\" or \"language\", not both");

	/* The client keeps the time, and hangs up. */
	auto_json json_object *body =
	    js_object(JS_REF("code", js_get(call->body, "code")), JS_STR("language", language),
		JS_STR("context_id", context), JS_STR("mode", context == NULL ? "default-context" : NULL),
		JS_INT("timeout", EPP_LIFETIME_MAX_S), JS_OWN("envs", js_copy(variables)));
	js_set(js_get(body, "envs"), JS_STR(EPP_CODE_RICH, "1"));

	auto_sse struct sse sse = { .exchange =
					exchange_open(call->engine, err, "POST", "/code/stream", .body = body) };
	if (sse.exchange == NULL)
		return -1;

	auto_free char *id = context != NULL ? xstrdup(context) : xformat("default-%s", language);
	call->keepalive_s = KEEPALIVE_S;
	call_open_messages(call, "{\"type\":\"keepalive\"}");
	if (call_send(call,
		js_object(JS_STR("type", "number_of_executions"),
		    JS_INT("execution_count", contexts_count_run(call->memo, id))),
		err) < 0)
		return -1;
	/* The status has left, so a failure can only be a line.  A broken stream is how the SDKs learn of a sandbox's
	 * end. */
	if (follow(call, &sse, err) < 0 &&
	    (err->code == ABX_NO_SANDBOX || send_error(call, LOST_INTERPRETER, err->msg, "", err) < 0))
		return -1;
	return call_send(call, js_object(JS_STR("type", "end_of_execution")), err);
}

const struct call_route interpreter_routes[] = {
	{ "POST", "/execute", CALL_CODE, handle_execute },
	{ 0 },
};
