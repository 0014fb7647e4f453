/* The tool that runs code in an interpreter, and shows its figures. */
#include "cli/http.h"
#include "cli/mcp/shell.h"

#define FIGURES_MAX 10

/* Code that ends this soon after its cancellation keeps the variables. */
#define CANCEL_GRACE_MS 100

static const char *
language_of(const struct tool_call *call)
{
	const char *language = js_as_string(js_get(call->arguments, "language"));

	return language != NULL ? language : EPP_CODE_LANGUAGE_DEFAULT;
}

/* The context would queue them too, but then cancelling a call that waits would stop the one that runs. */
bool
code_must_wait(const struct tool_call *call, const struct tool_call *earlier)
{
	if (call->tool != &tool_run_code || earlier->tool != &tool_run_code)
		return false;

	const char *ours = js_as_string(js_get(call->arguments, "sandbox_id"));
	const char *theirs = js_as_string(js_get(earlier->arguments, "sandbox_id"));
	return streq(language_of(call), language_of(earlier)) &&
	    (!is_set(ours) || !is_set(theirs) || streq(ours, theirs));
}

/* In a context, code goes on when its caller hangs up. */
static void
stop_context(struct tool_call *call)
{
	auto_free char *route = xformat("/code/contexts/default-%s/restart", language_of(call));
	struct abx_error err;

	if (http_call(&call->connection, NULL, &err, "POST", route, .grace_ms = GRACE_CLEANUP_MS) == 0)
		call->aftermath =
		    "[a cancelled run_code was stopped by restarting its interpreter, whose variables are lost]";
	else if (err.code != ABX_NO_RESOURCE && err.code != ABX_NO_SANDBOX)
		call->aftermath = "[a cancelled run_code could not be stopped, and may run until its timeout]";
}

/* result may be an error object. */
static void
describe_output(const struct tool_call *call, json_object *result, struct buf *text)
{
	auto_transcript struct transcript transcript = TRANSCRIPT(call->options->output_max);
	auto_excerpt struct excerpt value = { .limit = call->options->output_max };
	struct js_bytes out = js_as_bytes(js_get(result, "stdout")), errors = js_as_bytes(js_get(result, "stderr"));

	if (out.len > 0)
		transcript_add(0, out.data, out.len, &transcript);
	if (errors.len > 0)
		transcript_add(1, errors.data, errors.len, &transcript);
	transcript_drain(&transcript, false, text);
	if (js_is_bool(js_get(result, "has_value"), true)) {
		struct js_bytes last = js_as_bytes(js_get(result, "text"));

		remark(text, "value");
		buf_add_text(text, "\n");
		excerpt_add(&value, last.data, last.len);
		excerpt_drain(&value, false, text);
	}
	if (js_is_bool(js_get(result, "truncated"), true))
		remark(text, "the output was too long to keep, so its real end is missing");
}

static void
show_figures(struct tool_call *call, json_object *files)
{
	auto_excerpt struct excerpt others = { .limit = call->options->output_max };
	auto_buf struct buf text = { 0 };
	size_t room = IMAGE_BYTES_MAX;

	js_foreach (file, files) {
		const char *path = js_as_text(js_get(file, "path"));
		auto_free char *line = xformat("[saved in the sandbox, but not shown: %s]\n", path);
		auto_buf struct buf image = { 0 };
		struct abx_error err;

		if (file_index < FIGURES_MAX && call_read_file(call, path, 0, room + 1, &image, &err) == 0 &&
		    image.len <= room && image_type(&image) != NULL) {
			call_show_image(call, &image);
			room -= image.len;
		} else {
			excerpt_add(&others, line, strlen(line));
		}
	}
	excerpt_drain(&others, false, &text);
	if (text.len > 0)
		call_say(call, text.data, text.len);
}

static int
handle_run(struct tool_call *call, struct abx_error *err)
{
	bool keeps_state = connection_has(&call->connection, EPP_CODE_DEFAULT_CONTEXT);
	auto_json json_object *body = js_object(JS_REF("code", js_get(call->arguments, "code")),
	    JS_STR("language", language_of(call)), JS_STR("mode", keeps_state ? "default-context" : "stateless"),
	    JS_REF("timeout", js_get(call->arguments, "timeout")), JS_REF("envs", js_get(call->arguments, "env")));
	auto_json json_object *result = NULL;
	auto_json json_object *refusal = NULL;
	auto_buf struct buf text = { 0 };
	int64_t exit_code;

	if (interrupt_check(err) < 0)
		return -1;
	if (http_call(&call->connection, &result, err, "POST", "/code/run", .body = body, .ret_error = &refusal,
		.grace_ms = CANCEL_GRACE_MS) < 0) {
		if (keeps_state && refusal == NULL && interrupt_wait(0))
			stop_context(call);
		describe_output(call, refusal, &text);
		if (text.len > 0)
			call_say(call, text.data, text.len);
		return err->code == ABX_UNSUPPORTED ? error_suggest(err, "Use write_file and run_command instead.")
						    : -1;
	}
	if (js_read(result, err, JS_FIELD("exit_code", &exit_code, .required = true)) < 0)
		return error_recode(err, ABX_INTERNAL, "the engine's answer");

	describe_output(call, result, &text);
	if (!keeps_state)
		remark(&text, "this provider keeps no variables between calls");
	if (exit_code != 0 || text.len == 0)
		shell_describe_exit(exit_code, &text);
	call_say(call, text.data, text.len);
	show_figures(call, js_get(result, "output_files"));
	call->failed = exit_code != 0;
	return 0;
}

const struct tool tool_run_code = {
	.name = "run_code",
	.title = "Run code",
	.description =
	    "Run code in the sandbox as in a notebook: variables and imports persist between calls. You get what "
	    "it prints, the value of its last expression, and open matplotlib figures as images.",
	.parameters = PARAMETERS(PARAMETER("code", "string", "The source code", .required = true),
	    PARAMETER("language", "string", "Default: python", .choices = JS_CHOICES("python", "javascript", "bash")),
	    ENV_PARAMETER,
	    PARAMETER("timeout", "integer", "Seconds until it is interrupted (default: 30)", .min = 1,
		.max = EPP_LIFETIME_MAX_S)),
	.effect = TOOL_MAY_DESTROY,
	.target = TOOL_ANY_SANDBOX,
	.runs_programs = true,
	.handler = handle_run,
};
