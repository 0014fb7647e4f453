/* abx sandbox code, and abx sandbox context. */
#include <signal.h>

#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/table.h"

#define SOURCE_MAX (16 * MIB) /* what the engine takes in one request */

#define LANGUAGE_FLAG FLAG("language", 'l', FLAG_TEXT, "NAME", "python (the default), javascript or bash")

/* --language, or else what the file's name suggests; NULL leaves it to the engine. */
static const char *
choose_language(const struct invocation *inv)
{
	const char *suffix = strrchr(flag_text(inv, "file", ""), '.');
	const char *guess = NULL;

	if (suffix != NULL && list_index(JS_CHOICES(".js", ".cjs"), suffix) >= 0)
		guess = "javascript";
	else if (suffix != NULL && list_index(JS_CHOICES(".sh", ".bash"), suffix) >= 0)
		guess = "bash";
	return flag_text(inv, "language", guess);
}

static json_object *
make_request(struct invocation *inv, struct abx_error *err)
{
	const char *code = operand(inv, 1), *file = flag_text(inv, "file", NULL);
	const char *context = flag_text(inv, "context", NULL);
	bool in_default = context != NULL && streq(context, "default");

	if (code != NULL ? file != NULL : file == NULL && isatty(STDIN_FILENO)) {
		error_set(err, ABX_BAD_VALUE, "give the code in one way: as CODE, with --file, or on stdin");
		invocation_misuse(inv, err);
		return NULL;
	}

	auto_free char *source =
	    code != NULL ? xstrdup(code) : input_text(file != NULL ? file : "-", SOURCE_MAX, ABX_BAD_VALUE, err);
	if (source == NULL)
		return NULL;
	return js_object(JS_STR("code", source), JS_STR("language", choose_language(inv)),
	    JS_STR("mode", in_default ? "default-context" : NULL), JS_STR("context_id", in_default ? NULL : context),
	    JS_REF("timeout", flag_value(inv, "timeout")), JS_REF("envs", flag_value(inv, "env")));
}

/* What the code wrote passes as it is, like a command's output.  result may be an error object. */
static int
print_result(json_object *result, struct abx_error *err)
{
	struct js_bytes out = { "", 0 }, errors = { "", 0 }, text = { "", 0 };
	bool has_value = false, truncated = false;
	auto_buf struct buf value = { 0 };

	if (js_read(result, err, JS_FIELD("stdout", &out), JS_FIELD("stderr", &errors), JS_FIELD("text", &text),
		JS_FIELD("has_value", &has_value), JS_FIELD("truncated", &truncated)) < 0)
		return error_recode(err, ABX_INTERNAL, "the engine's answer");
	if (has_value) {
		buf_add_text(&value, out.len > 0 && out.data[out.len - 1] != '\n' ? "\n" : "");
		buf_add(&value, text.data, text.len);
		buf_add_text(&value, "\n");
	}
	if (interruptible_write(STDOUT_FILENO, out.data, out.len) < 0 ||
	    interruptible_write(STDERR_FILENO, errors.data, errors.len) < 0 ||
	    interruptible_write(STDOUT_FILENO, buf_text(&value), value.len) < 0)
		return errno == EPIPE ? 128 + SIGPIPE : error_errno(err, ABX_FILE, "cannot write the code's output");
	js_foreach (file, js_get(result, "output_files"))
		output_notice("saved in the sandbox: %s", js_as_text(js_get(file, "path")));
	if (truncated)
		output_notice("the output was too long, and its end is missing");
	return 0;
}

static int
handle_code(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	auto_json json_object *body = make_request(inv, err);
	auto_json json_object *result = NULL;
	auto_json json_object *refusal = NULL;
	int64_t exit_code;
	int status = 0;

	if (body == NULL || connection_open(&connection, inv, operand(inv, 0), err) < 0)
		return -1;
	if (http_call(&connection, &result, err, "POST", "/code/run", .body = body, .ret_error = &refusal) < 0) {
		inv->salvage = js_object();
		for (const char *const *key = JS_CHOICES("stdout", "stderr", "truncated"); *key != NULL; key++)
			js_set(inv->salvage, JS_OPTIONAL(JS_REF(*key, js_get(refusal, *key))));
		if (!output.json)
			print_result(refusal, &(struct abx_error){ 0 });
		return -1;
	}
	if (js_read(result, err, JS_FIELD("exit_code", &exit_code, .required = true)) < 0)
		return error_recode(err, ABX_INTERNAL, "the engine's answer");
	if (output.json)
		output_json(result);
	else
		status = print_result(result, err);
	return status != 0 ? status : job_exit_status(exit_code);
}

static int
handle_create(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_REF("language", flag_value(inv, "language")));
	auto_json json_object *context = NULL;

	if (http_ask(inv, operand(inv, 0), &context, err, "POST", "/code/contexts", .body = body) < 0)
		return -1;
	if (output.json)
		output_json(context);
	else
		output_line("%s", js_as_text(js_get(context, "contextId")));
	return 0;
}

static int
handle_list(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *answer = NULL;

	if (http_ask(inv, operand(inv, 0), &answer, err, "GET", "/code/contexts") < 0)
		return -1;
	if (output.json)
		output_json(js_get(answer, "contexts"));
	else
		table_print_columns(js_get(answer, "contexts"),
		    COLUMNS(COLUMN("id", "contextId"), COLUMN("language", "language"), COLUMN("pending", "pending")),
		    NULL);
	return 0;
}

static int
change_context(struct invocation *inv, const char *method, const char *rest, const char *done, struct abx_error *err)
{
	auto_free char *escaped = http_escape(operand(inv, 1));
	auto_free char *route = xformat("/code/contexts/%s%s", escaped, rest);

	if (http_ask(inv, operand(inv, 0), NULL, err, method, route) < 0)
		return -1;
	output_success(NULL, "%s context %s", done, operand(inv, 1));
	return 0;
}

static int
handle_restart(struct invocation *inv, struct abx_error *err)
{
	return change_context(inv, "POST", "/restart", "Restarted", err);
}

static int
handle_delete(struct invocation *inv, struct abx_error *err)
{
	return change_context(inv, "DELETE", "", "Deleted", err);
}

const struct command cmd_code = {
	.name = "code",
	.summary = "Run Python, JavaScript or bash code in a sandbox",
	.details =
	    "Without CODE or --file, the code is read from stdin. abx prints the code's output and then the value\n"
	    "of its last expression, and exits with its status.",
	.operands = "ID [CODE]",
	.min_operands = 1,
	.max_operands = 2,
	.flags = FLAGS(LANGUAGE_FLAG, FLAG("file", 'f', FLAG_TEXT, "PATH", "Run this local file"),
	    FLAG("context", 'c', FLAG_TEXT, "CONTEXT", "Keep variables in this context, or in \"default\""), ENV_FLAG,
	    FLAG("timeout", 't', FLAG_INT, "S", "Stop it after this long (default: 30)", .min = 1)),
	.handler = handle_code,
};

static const struct command cmd_context_create = {
	.name = "create",
	.summary = "Start an interpreter, and print its context's id",
	ID_OPERAND,
	.flags = FLAGS(LANGUAGE_FLAG),
	.handler = handle_create,
};

static const struct command cmd_context_list = {
	.name = "list",
	.summary = "List a sandbox's contexts",
	ID_OPERAND,
	.handler = handle_list,
};

static const struct command cmd_context_restart = {
	.name = "restart",
	.summary = "Stop a context's code and forget its variables",
	OPERANDS("ID CONTEXT", 2),
	.handler = handle_restart,
};

static const struct command cmd_context_delete = {
	.name = "delete",
	.summary = "End a context and all that it started",
	OPERANDS("ID CONTEXT", 2),
	.handler = handle_delete,
};

const struct command cmd_context = {
	.name = "context",
	.summary = "Manage the contexts in which code keeps its variables",
	.subcommands = SUBCOMMANDS(&cmd_context_create, &cmd_context_list, &cmd_context_restart, &cmd_context_delete),
};
