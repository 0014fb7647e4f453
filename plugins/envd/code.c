#include "plugins/envd/code.h"

#include <inttypes.h>

#include "epp/base64.h"
#include "plugins/cloud/cell.h"
#include "plugins/envd/connect.h"
#include "plugins/envd/transfer.h"

#define EVENT_MAX (64 * MIB)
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
convert_context(json_object *context)
{
	return js_object(JS_REF("contextId", js_get(context, "id")), JS_REF("language", js_get(context, "language")),
	    JS_OPTIONAL(JS_REF("cwd", js_get(context, "cwd"))));
}

/* It cannot be cancelled, so that its maker can always delete it. */
static json_object *
create_context(const struct envd *envd, const char *language, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_STR("language", language));
	auto_json json_object *context = ask(envd, (struct cloud_request){ "POST", "/contexts", .json = body }, err);

	if (context != NULL && js_as_string(js_get(context, "id")) != NULL)
		return convert_context(context);
	if (context != NULL)
		error_set(err, ABX_PROVIDER, "the code interpreter gave its new context no id");
	return NULL;
}

static int
tell_context(const struct envd *envd, const char *method, const char *path, const char *id, struct abx_error *err)
{
	auto_json json_object *answer = ask(envd, (struct cloud_request){ method, path, .args = CLOUD_ARGS(id) }, err);

	return answer != NULL ? 0 : -1;
}

int
code_create_context(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	const char *language = EPP_CODE_LANGUAGE_DEFAULT;

	if (js_read(call->params, err, JS_FIELD("language", &language)) < 0)
		return -1;
	return (call->result = create_context(envd, language, err)) != NULL ? 0 : -1;
}

int
code_list_contexts(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *listed = ask(envd, (struct cloud_request){ "GET", "/contexts", .call = call }, err);

	if (listed == NULL)
		return -1;
	if (!js_is(listed, json_type_array))
		return error_set(err, ABX_PROVIDER, "the code interpreter's answer is no list");

	json_object *contexts = js_array();
	js_foreach (context, listed)
		js_append(contexts, convert_context(context));
	call->result = js_object(JS_OWN("contexts", contexts));
	return 0;
}

int
code_restart_context(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	const char *id;

	if (js_read(call->params, err, JS_FIELD("context_id", &id, .required = true)) < 0)
		return -1;
	call->result = js_object(JS_STR("contextId", id));
	return tell_context(envd, "POST", "/contexts/{}/restart", id, err);
}

int
code_delete_context(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	const char *id;

	if (js_read(call->params, err, JS_FIELD("context_id", &id, .required = true)) < 0)
		return -1;
	return tell_context(envd, "DELETE", "/contexts/{}", id, err);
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
	json_object *files = js_get(result, "output_files");
	auto_buf struct buf content = { 0 };
	size_t i = 0;
	char unique[13];

	while (i < countof(formats) && !js_is(js_get(event, formats[i].key), json_type_string))
		i++;
	if (i == countof(formats))
		return 0;
	if (js_count(files) == FIGURES_MAX) {
		js_set(result, JS_BOOL("truncated", true));
		return 0;
	}

	struct js_bytes text = js_as_bytes(js_get(event, formats[i].key));
	if (formats[i].is_text)
		buf_add(&content, text.data, text.len);
	else if (!base64_parse(&content, text.data, text.len))
		return error_set(err, ABX_PROVIDER, "the code interpreter sent a picture that is not base64");
	random_name(unique, sizeof(unique));

	auto_free char *path = xformat("/tmp/abx-figure-%s.%s", unique, formats[i].key);
	js_append(files,
	    js_object(JS_STR("name", strrchr(path, '/') + 1), JS_STR("path", path),
		JS_INT("size", (int64_t)content.len), JS_STR("mime_type", formats[i].mime_type)));
	return transfer_save(envd, path, (struct js_bytes){ buf_text(&content), content.len }, TRANSFER_KEEP_MODE, err);
}

static int
report_exception(struct epp_call *call, json_object *event, struct abx_error *err)
{
	const char *name = js_as_string(js_get(event, "name"));

	js_set(call->result, JS_BOOL("state_lost", streq(name ?: "", "UnexpectedEndOfExecution")));
	return cell_report_exception(
	    call, name, js_as_string(js_get(event, "value")), js_as_string(js_get(event, "traceback")), err);
}

/* 1 for the last event. */
static int
take_event(const struct envd *envd, struct epp_call *call, const char *line, size_t len, struct abx_error *err)
{
	auto_json json_object *event = len > 0 ? js_parse(line, len, err) : js_object();
	const char *type = js_as_text(js_get(event, "type"));
	struct js_bytes text = js_as_bytes(js_get(event, "text"));

	if (event == NULL)
		return error_recode(err, ABX_PROVIDER, "a line from the code interpreter");
	if ((streq(type, "stdout") || streq(type, "stderr")) && text.len > 0)
		return epp_write(call, streq(type, "stdout") ? EPP_OUT : EPP_ERR, text.data, text.len, err);
	if (streq(type, "error"))
		return report_exception(call, event, err);
	if (streq(type, "result") && js_is_bool(js_get(event, "is_main_result"), true) && text.len > 0)
		cell_keep_value(call->result, text);
	return streq(type, "result") ? save_figure(envd, event, call->result, err) : streq(type, "end_of_execution");
}

static int
follow(const struct envd *envd, struct epp_call *call, struct cloud_stream *stream, struct lines *lines,
    int64_t deadline_ms, struct abx_error *err)
{
	for (int ended = 0;;) {
		const void *bytes;
		int ready = monotonic_ms() < deadline_ms ? cloud_await(stream, deadline_ms, err) : 0;
		ssize_t got = ready > 0 ? cloud_read(stream, &bytes, err) : -1;
		size_t len;

		if (ended)
			return 0;
		if (ready == 0)
			return error_set(err, ABX_PROVIDER_TIMEOUT, "late");
		if (got < 0)
			return -1;
		buf_add(&lines->pending, got > 0 ? bytes : "\n", got > 0 ? got : 1);
		for (const char *line; ended == 0 && (line = lines_next(lines, &len)) != NULL;)
			if ((ended = take_event(envd, call, line, len, err)) < 0)
				return -1;
		/* A dead kernel's error is the last that some versions send. */
		if (got == 0 && !ended && !js_is_bool(js_get(call->result, "state_lost"), true))
			return error_set(err, ABX_CONNECTION, "the code interpreter's answer broke off before its end");
		ended |= got == 0;
		if (lines->pending.len > EVENT_MAX)
			return error_set(err, ABX_CODE_EXECUTION, "a result is over %zu MiB", EVENT_MAX / MIB);
	}
}

/* The interpreter has no timeout of its own; it interrupts the code when its client hangs up. */
static int
execute(const struct envd *envd, struct epp_call *call, json_object *body, int64_t timeout_s, struct abx_error *err)
{
	int64_t deadline_ms = monotonic_ms() + timeout_s * 1000;
	struct lines lines = { 0 };
	struct connect_peer peer;

	aim(&peer, envd);
	call->result = js_object(JS_INT("exit_code", 0), JS_OWN("output_files", js_array()));

	auto_stream struct cloud_stream *stream = cloud_open(&peer.cloud,
	    &(struct cloud_request){ "POST", "/execute", .json = body, .call = call, .silence_ms = timeout_s * 1000 },
	    err);
	int status =
	    stream == NULL || epp_open(call, NULL, err) < 0 ? -1 : follow(envd, call, stream, &lines, deadline_ms, err);
	buf_release(&lines.pending);
	if (status < 0 && err->code == ABX_PROVIDER_TIMEOUT && monotonic_ms() >= deadline_ms)
		return error_set(err, ABX_COMMAND_TIMEOUT, "the code timed out after %" PRId64 " s", timeout_s);
	return status;
}

int
code_run(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	const char *language = EPP_CODE_LANGUAGE_DEFAULT, *mode = "stateless", *context_id = NULL;
	auto_json json_object *envs = js_copy(envd->envs), *scratch = NULL;
	int64_t timeout_s = EPP_CODE_TIMEOUT_DEFAULT_S;
	json_object *own_envs = NULL;
	struct abx_error ignored;
	struct js_bytes code;

	if (js_read(call->params, err, JS_FIELD("code", &code, .required = true), JS_FIELD("language", &language),
		JS_FIELD("mode", &mode, .choices = EPP_CODE_MODES), JS_FIELD("context_id", &context_id),
		JS_FIELD("envs", &own_envs, .shape = JS_ENVIRONMENT),
		JS_FIELD("timeout", &timeout_s, .min = 1, .max = INT32_MAX)) < 0)
		return -1;
	js_foreach_member (variable, own_envs)
		js_set(envs, JS_REF(variable.key, variable.value));

	/* Every context keeps its state, so a stateless run gets one of its own. */
	if (context_id == NULL && streq(mode, "stateless")) {
		if ((scratch = create_context(envd, language, err)) == NULL)
			return -1;
		context_id = js_as_string(js_get(scratch, "contextId"));
	}

	auto_json json_object *body = js_object(JS_OWN("code", js_string_len(code.data, code.len)),
	    JS_STR(context_id != NULL ? "context_id" : "language", context_id ?: language),
	    JS_OPTIONAL(JS_REF("env_vars", js_count(envs) > 0 ? envs : NULL)));
	int status = execute(envd, call, body, timeout_s, err);
	/* Code that ignores its interrupt holds the deletion up. */
	if (scratch != NULL && status < 0)
		epp_answer_error(call, err);
	if (scratch != NULL)
		tell_context(envd, "DELETE", "/contexts/{}", context_id, &ignored);
	return status;
}
