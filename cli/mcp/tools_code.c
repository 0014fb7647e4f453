/* The tool that runs code in an interpreter, and shows its figures. */
#include "cli/code.h"
#include "cli/mcp/shell.h"

#define FIGURES_MAX 10

static const char *
language_of(const struct tool_call *call)
{
	const char *language = js_as_string(js_get(call->arguments, "language"));

	return language != NULL ? language : EPP_CODE_LANGUAGE_DEFAULT;
}

/* The context would queue them too, but in the order in which their threads reach it. */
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

static int
add_output(int stream, json_object *text, void *transcript, struct abx_error *)
{
	transcript_add(stream, js_as_bytes(text).data, js_as_bytes(text).len, transcript);
	return 0;
}

static void
describe_value(const struct tool_call *call, json_object *exit, struct buf *text)
{
	auto_excerpt struct excerpt value = { .limit = call->options->output_max };
	struct js_bytes last = js_as_bytes(js_get(exit, "text"));

	if (js_is_bool(js_get(exit, "has_value"), true)) {
		remark(text, "value");
		buf_add_text(text, "\n");
		excerpt_add(&value, last.data, last.len);
		excerpt_drain(&value, false, text);
	}
	if (js_is_bool(js_get(exit, "truncated"), true))
		remark(text, "this was too long to keep, so its real end is missing");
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

		if (file_index < FIGURES_MAX &&
		    http_read_file(&call->connection, path, 0, room + 1, &image, &err) == 0 && image.len <= room &&
		    image_type(&image) != NULL) {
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
	auto_sse struct sse sse = { .exchange =
					exchange_open(&call->connection, err, "POST", "/code/stream", .body = body) };
	auto_transcript struct transcript transcript = TRANSCRIPT(call->options->output_max);
	auto_json json_object *exit = sse.exchange != NULL ? code_follow(&sse, add_output, &transcript, err) : NULL;
	auto_buf struct buf text = { 0 };

	transcript_drain(&transcript, false, &text);
	if (exit == NULL) {
		if (text.len > 0)
			call_say(call, text.data, text.len);
		return err->code == ABX_UNSUPPORTED ? error_suggest(err, "Use write_file and run_command instead.")
						    : -1;
	}

	int64_t exit_code = (int64_t)js_as_number(js_get(exit, "exit_code"));
	describe_value(call, exit, &text);
	if (!keeps_state)
		remark(&text, "this provider keeps no variables between calls");
	if (exit_code != 0 || text.len == 0)
		shell_describe_exit(exit_code, &text);
	call_say(call, text.data, text.len);
	show_figures(call, js_get(exit, "output_files"));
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
