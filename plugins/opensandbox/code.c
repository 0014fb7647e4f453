#include "plugins/opensandbox/code.h"

#include <stdio.h>

#include "plugins/cloud/feed.h"
#include "plugins/opensandbox/execd.h"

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

/* Without Jupyter, execd would go on trying for minutes; a run in a context that does not exist tells at once. */
static json_object *
create_context(const void *execd, const char *language, struct abx_error *err)
{
	auto_json json_object *probe = describe_run("abx-none", language, (struct js_bytes){ "0", 1 });
	auto_json json_object *body = js_object(JS_STR("language", language));

	if (cloud_send(execd, &(struct cloud_request){ "POST", "/code", .json = probe }, err) < 0 &&
	    refine(language, err) < 0 && err->code != ABX_NO_RESOURCE)
		return NULL;

	json_object *context = cloud_json(execd,
	    &(struct cloud_request){ "POST", "/code/context", .json = body, .silence_ms = KERNEL_START_MS }, err);
	if (context == NULL)
		refine(language, err);
	return context;
}

static int
delete_context(const void *execd, const char *id, struct abx_error *err)
{
	return cloud_send(execd, &(struct cloud_request){ "DELETE", "/code/contexts/{}", .args = CLOUD_ARGS(id) }, err);
}

static json_object *
list_contexts(const void *execd, struct epp_call *call, struct abx_error *err)
{
	const struct cloud_request request = { "GET", "/code/contexts",
		.query = CLOUD_PAIRS(CLOUD_PAIR("language", "")), .call = call };

	return cloud_json(execd, &request, err);
}

static int
report_exception(const struct cell *cell, json_object *error, struct abx_error *err)
{
	auto_buf struct buf traceback = { 0 };

	js_foreach (line, js_get(error, "traceback"))
		buf_printf(&traceback, "%s\n", js_as_text(line));
	return cell_report_exception(cell, js_as_string(js_get(error, "ename")), js_as_string(js_get(error, "evalue")),
	    buf_text(&traceback), err);
}

struct run {
	const struct cell *cell;
	char context_id[128]; /* as execd names it */
	bool has_outcome;
};

static int
take_event(struct run *run, json_object *event, struct abx_error *err)
{
	const char *type = js_as_text(js_get(event, "type"));
	json_object *value = js_get(js_get(event, "results"), "text");

	run->has_outcome |= streq(type, "error") || streq(type, "execution_complete");
	if (streq(type, "init"))
		snprintf(run->context_id, sizeof(run->context_id), "%s", js_as_text(js_get(event, "text")));
	if (streq(type, "result") && value != NULL)
		cell_keep_value(run->cell, js_as_bytes(value));
	if (streq(type, "error"))
		return report_exception(run->cell, js_get(event, "error"), err);
	return cell_take_output(run->cell, event, err);
}

/* Only the stream's end is the run's: execd sends execution_complete whenever the kernel is first seen idle. */
static int
follow(struct run *run, struct feed *events, int64_t deadline_ms, struct abx_error *err)
{
	auto_json json_object *event = NULL;

	while (!events->ended) {
		int status = feed_await(events, deadline_ms, err);

		if (status == 0)
			return error_set(err, ABX_PROVIDER_TIMEOUT, "late");
		while (status > 0 && (status = execd_next_event(events, &event, err)) > 0)
			status = take_event(run, event, err) < 0 ? -1 : 1;
		if (status < 0)
			return -1;
	}
	return run->has_outcome ? 0
				: error_set(err, ABX_CONNECTION, "execd ended the stream before the code had ended");
}

/* execd has no timeout for code, and a hang-up stops nothing.  It refuses empty code. */
static int
execute(const void *execd, const struct cell *cell, struct abx_error *err)
{
	auto_json json_object *body = describe_run(
	    cell->context_id, cell->language, cell->code.len > 0 ? cell->code : (struct js_bytes){ "\n", 1 });
	const struct cloud_request request = { "POST", "/code", .json = body, .call = cell->call,
		.silence_ms = KERNEL_START_MS };
	auto_feed struct feed events = { .stream = cloud_open(execd, &request, err) };
	struct run run = { .cell = cell };
	struct abx_error second;

	if (events.stream != NULL && epp_open(cell->call, NULL, err) == 0 &&
	    follow(&run, &events, cell->deadline_ms, err) == 0)
		return 0;

	const struct cloud_request interrupt = { "DELETE", "/code",
		.query = CLOUD_PAIRS(CLOUD_PAIR("id", run.context_id)), .repeat = CLOUD_ONCE };
	if (!cell_timed_out(cell, err)) {
		if (cell->interrupt_on_cancel && is_set(run.context_id) && !run.has_outcome)
			cloud_send(execd, &interrupt, &second);
		return refine(cell->language, err);
	}
	if (events.stream == NULL || cloud_send(execd, &interrupt, &second) < 0 ||
	    follow(&run, &events, monotonic_ms() + INTERRUPT_MS, &second) < 0)
		error_suggest(err, "It was not seen to stop, so its context may still be busy.");
	return -1;
}

static int
check(const struct cell *cell, struct abx_error *err)
{
	const char *language;

	if (js_count(cell->envs) > 0)
		return error_set(
		    err, ABX_UNSUPPORTED, "OpenSandbox takes \"envs\" for a sandbox, but not for one run of code");
	return js_read(cell->call->params, err,
	    JS_FIELD("language", &language,
		.choices = JS_CHOICES("python", "javascript", "typescript", "bash", "java", "go")));
}

const struct interpreter_driver code_driver = { create_context, delete_context, list_contexts, execute,
	.check = check };
