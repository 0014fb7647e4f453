#include "plugins/opensandbox/code.h"

#include <inttypes.h>
#include <stdio.h>

#include "plugins/cloud/cell.h"

#define KERNEL_START_MS 120000
#define INTERRUPT_MS 2000

/* execd calls every failure a runtime error, and leaves the cause to its words. */
static int
refine(const char *language, struct abx_error *err)
{
	if (err->code != ABX_EXECUTION)
		return -1;
	if (strstr(err->msg, "not configured") == NULL) {
		err->code = strstr(err->msg, "context not found") != NULL ? ABX_NO_RESOURCE : ABX_CODE_EXECUTION;
		return -1;
	}
	error_set(err, ABX_CODE_EXECUTION, "the sandbox has no Jupyter server to run %.40s", language);
	return error_suggest(err, "Create it from the template code.");
}

static json_object *
describe_run(const char *id, const char *language, struct js_bytes code)
{
	return js_object(JS_OWN("context", js_object(JS_OPTIONAL(JS_STR("id", id)), JS_STR("language", language))),
	    JS_OWN("code", js_string_len(code.data, code.len)));
}

static json_object *
convert_context(json_object *context)
{
	return js_object(JS_REF("contextId", js_get(context, "id")), JS_REF("language", js_get(context, "language")));
}

/*
 * Without Jupyter, execd would go on trying for minutes; a run in a context that does not exist tells at once.
 * The making cannot be cancelled, so that the maker can always delete it.
 */
static json_object *
create_context(struct execd *execd, const char *language, struct abx_error *err)
{
	auto_json json_object *probe = describe_run("abx-none", language, (struct js_bytes){ "0", 1 });
	auto_json json_object *body = js_object(JS_STR("language", language)), *context = NULL;

	if (cloud_send(&execd->cloud, &(struct cloud_request){ "POST", "/code", .json = probe }, err) < 0 &&
	    refine(language, err) < 0 && err->code != ABX_NO_RESOURCE)
		return NULL;
	context = cloud_json(&execd->cloud,
	    &(struct cloud_request){ "POST", "/code/context", .json = body, .silence_ms = KERNEL_START_MS }, err);
	if (js_as_string(js_get(context, "id")) != NULL)
		return convert_context(context);
	if (context != NULL)
		error_set(err, ABX_PROVIDER, "execd gave its new context no id");
	refine(language, err);
	return NULL;
}

static int
delete_context(struct execd *execd, const char *id, struct abx_error *err)
{
	return cloud_send(
	    &execd->cloud, &(struct cloud_request){ "DELETE", "/code/contexts/{}", .args = CLOUD_ARGS(id) }, err);
}

int
code_create_context(struct execd *execd, struct epp_call *call, struct abx_error *err)
{
	const char *language = EPP_CODE_LANGUAGE_DEFAULT;

	if (js_read(call->params, err, JS_FIELD("language", &language)) < 0)
		return -1;
	return (call->result = create_context(execd, language, err)) != NULL ? 0 : -1;
}

int
code_list_contexts(struct execd *execd, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *listed = cloud_json(&execd->cloud,
	    &(struct cloud_request){
		"GET", "/code/contexts", .query = CLOUD_PAIRS(CLOUD_PAIR("language", "")), .call = call },
	    err);

	if (listed == NULL)
		return -1;
	if (!js_is(listed, json_type_array))
		return error_set(err, ABX_PROVIDER, "the answer of execd is no list");

	json_object *contexts = js_array();
	js_foreach (context, listed)
		js_append(contexts, convert_context(context));
	call->result = js_object(JS_OWN("contexts", contexts));
	return 0;
}

int
code_delete_context(struct execd *execd, struct epp_call *call, struct abx_error *err)
{
	const char *id;

	if (js_read(call->params, err, JS_FIELD("context_id", &id, .required = true)) < 0)
		return -1;
	return delete_context(execd, id, err);
}

static int
report_exception(struct epp_call *call, json_object *error, struct abx_error *err)
{
	auto_buf struct buf traceback = { 0 };

	js_foreach (line, js_get(error, "traceback"))
		buf_printf(&traceback, "%s\n", js_as_text(line));
	return cell_report_exception(call, js_as_string(js_get(error, "ename")), js_as_string(js_get(error, "evalue")),
	    buf_text(&traceback), err);
}

struct run {
	struct epp_call *call;
	char context_id[128]; /* as execd names it */
	bool has_outcome;
};

static int
take_event(struct run *run, json_object *event, struct abx_error *err)
{
	const char *type = js_as_text(js_get(event, "type"));
	struct js_bytes text = js_as_bytes(js_get(event, "text"));
	json_object *value = js_get(js_get(event, "results"), "text");

	run->has_outcome |= streq(type, "error") || streq(type, "execution_complete");
	if (streq(type, "init"))
		snprintf(run->context_id, sizeof(run->context_id), "%s", js_as_text(js_get(event, "text")));
	if (streq(type, "result") && value != NULL)
		cell_keep_value(run->call->result, js_as_bytes(value));
	if ((streq(type, "stdout") || streq(type, "stderr")) && text.len > 0)
		return epp_write(run->call, streq(type, "stdout") ? EPP_OUT : EPP_ERR, text.data, text.len, err);
	return streq(type, "error") ? report_exception(run->call, js_get(event, "error"), err) : 0;
}

/* Only the stream's end is the run's: execd sends execution_complete whenever the kernel is first seen idle. */
static int
follow(struct run *run, struct execd_events *events, int64_t deadline_ms, struct abx_error *err)
{
	auto_json json_object *event = NULL;

	while (!events->ended) {
		int status = monotonic_ms() < deadline_ms ? execd_events_await(events, deadline_ms, err) : 0;

		if (status == 0)
			return error_set(err, ABX_PROVIDER_TIMEOUT, "late");
		while (status > 0 && (status = execd_events_next(events, &event, err)) > 0)
			status = take_event(run, event, err) < 0 ? -1 : 1;
		if (status < 0)
			return -1;
	}
	return run->has_outcome ? 0
				: error_set(err, ABX_CONNECTION, "execd ended the stream before the code had ended");
}

/* execd has no timeout for code, and a hang-up stops nothing. */
static int
execute(struct execd *execd, struct epp_call *call, json_object *body, int64_t timeout_s, struct abx_error *err)
{
	int64_t deadline_ms = monotonic_ms() + timeout_s * 1000;
	auto_events struct execd_events events = { 0 };
	struct run run = { .call = call };
	struct abx_error second;

	call->result = js_object(JS_INT("exit_code", 0));
	events.stream = cloud_open(&execd->cloud,
	    &(struct cloud_request){ "POST", "/code", .json = body, .call = call, .silence_ms = KERNEL_START_MS }, err);

	int status =
	    events.stream == NULL || epp_open(call, NULL, err) < 0 ? -1 : follow(&run, &events, deadline_ms, err);
	if (status == 0 || err->code != ABX_PROVIDER_TIMEOUT || monotonic_ms() < deadline_ms)
		return status;
	error_set(err, ABX_COMMAND_TIMEOUT, "the code timed out after %" PRId64 " s", timeout_s);

	const struct cloud_request interrupt = { "DELETE", "/code",
		.query = CLOUD_PAIRS(CLOUD_PAIR("id", run.context_id)), .repeat = CLOUD_ONCE };
	if (events.stream == NULL || cloud_send(&execd->cloud, &interrupt, &second) < 0 ||
	    follow(&run, &events, monotonic_ms() + INTERRUPT_MS, &second) < 0)
		error_suggest(err, "It was not seen to stop, so its context may still be busy.");
	return -1;
}

int
code_run(struct execd *execd, struct epp_call *call, struct abx_error *err)
{
	const char *language = EPP_CODE_LANGUAGE_DEFAULT, *mode = "stateless", *context_id = NULL;
	int64_t timeout_s = EPP_CODE_TIMEOUT_DEFAULT_S;
	auto_json json_object *scratch = NULL;
	json_object *envs = NULL;
	struct abx_error ignored;
	struct js_bytes code;

	if (js_read(call->params, err, JS_FIELD("code", &code, .required = true),
		JS_FIELD("language", &language,
		    .choices = JS_CHOICES("python", "javascript", "typescript", "bash", "java", "go")),
		JS_FIELD("mode", &mode, .choices = EPP_CODE_MODES), JS_FIELD("context_id", &context_id),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT),
		JS_FIELD("timeout", &timeout_s, .min = 1, .max = INT32_MAX)) < 0)
		return -1;
	if (js_count(envs) > 0)
		return error_set(
		    err, ABX_UNSUPPORTED, "OpenSandbox takes \"envs\" for a sandbox, but not for one run of code");

	/* Every context keeps its state, so a stateless run gets one of its own. */
	if (context_id == NULL && streq(mode, "stateless")) {
		if ((scratch = create_context(execd, language, err)) == NULL)
			return -1;
		context_id = js_as_string(js_get(scratch, "contextId"));
	}

	/* execd refuses empty code. */
	auto_json json_object *body =
	    describe_run(context_id, language, code.len > 0 ? code : (struct js_bytes){ "\n", 1 });
	int status = execute(execd, call, body, timeout_s, err) < 0 ? refine(language, err) : 0;
	/* Code that ignores its interrupt holds the deletion up. */
	if (scratch != NULL && status < 0 && err->code == ABX_COMMAND_TIMEOUT)
		epp_answer_error(call, err);
	if (scratch != NULL)
		delete_context(execd, context_id, &ignored);
	return status;
}
