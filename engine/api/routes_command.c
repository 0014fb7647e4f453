/* Running a command, by the best method that the provider has. */
#include "engine/api/argv.h"
#include "engine/api/output.h"
#include "engine/api/router.h"
#include "epp/base64.h"

#define TIMEOUT_GRACE_S 5 /* so that the provider's own timeout comes first */

struct command {
	const char *cmd, *cwd, *user, *encoding;
	json_object *args, *env;
	int64_t timeout;
	bool shell, keeps_stdin;
};

static int
read_command(struct request *req, struct command *command, struct abx_error *err)
{
	*command =
	    (struct command){ .cwd = "", .user = "", .encoding = "utf-8", .timeout = EPP_COMMAND_TIMEOUT_DEFAULT_S };
	if (js_read(req->body, err, JS_FIELD("cmd", &command->cmd, .required = true),
		JS_FIELD("args", &command->args, .shape = JS_STRINGS), JS_FIELD("shell", &command->shell),
		JS_FIELD("env", &command->env, .shape = JS_ENVIRONMENT), JS_FIELD("cwd", &command->cwd),
		JS_FIELD("user", &command->user), JS_FIELD("timeout", &command->timeout, .max = INT32_MAX),
		JS_FIELD("stdin", &command->keeps_stdin),
		JS_FIELD("encoding", &command->encoding, .choices = OUTPUT_ENCODINGS)) < 0)
		return -1;
	if (command->shell && js_count(command->args) > 0)
		return error_set(err, ABX_BAD_VALUE, "\"args\" cannot go with \"shell\": put them in \"cmd\"");
	if (command->shell)
		command->args = NULL;
	return command->keeps_stdin ? request_require(req, EPP_PROCESSES, err) : 0;
}

static json_object *
command_params(struct request *req, const struct command *command, struct abx_error *err)
{
	auto_json json_object *argv = NULL;
	json_object *args = command->args != NULL ? js_ref(command->args) : js_array();

	if (command->args == NULL && (argv = argv_from_line(command->cmd, command->shell, err)) == NULL) {
		js_release(&args);
		return NULL;
	}
	js_foreach (word, argv)
		if (word_index > 0)
			js_append(args, js_ref(word));
	return request_params(req, JS_STR("cmd", argv != NULL ? js_as_string(js_at(argv, 0)) : command->cmd),
	    JS_OWN("args", args), JS_OWN("env", js_copy(command->env)), JS_STR("cwd", command->cwd),
	    JS_STR("user", command->user), JS_INT("timeout", command->timeout));
}

static int
read_stream(json_object *result, const char *key, const char *base64_key, struct buf *out, struct abx_error *err)
{
	struct js_bytes text = { "", 0 }, encoded = { 0 };

	if (js_read(result, err, JS_FIELD(key, &text), JS_FIELD(base64_key, &encoded)) < 0)
		return -1;
	if (encoded.len == 0)
		buf_add(out, text.data, text.len);
	else if (!base64_parse(out, encoded.data, encoded.len))
		return error_set(err, ABX_BAD_VALUE, "\"%s\" is not base64", base64_key);
	return 0;
}

/* Plain EPP/1 lets exec.run leave out an exit code of 0.  A null is something else: Node gives it for a signal. */
static void
imply_success(json_object *result)
{
	js_foreach_member (member, result)
		if (streq(member.key, "exit_code"))
			return;
	if (js_is(result, json_type_object))
		js_set(result, JS_INT("exit_code", 0));
}

/* exec.run gives all at once what a flow gives in turn. */
static void
on_ran(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	const struct flow_sink *sink = req->flow.sink;
	auto_buf struct buf out = { 0 };
	auto_buf struct buf errors = { 0 };
	struct abx_error fault;

	if (err != NULL || read_stream(result, "stdout", "stdout_b64", &out, &fault) < 0 ||
	    read_stream(result, "stderr", "stderr_b64", &errors, &fault) < 0) {
		request_fail_answer(req, err, &fault);
		return;
	}
	req->flow.opened = true;
	if (sink->opened != NULL)
		sink->opened(NULL, req);
	sink->data(EPP_OUT, buf_text(&out), out.len, req);
	sink->data(EPP_ERR, buf_text(&errors), errors.len, req);
	imply_success(result);
	sink->done(result, NULL, req);
}

static int
start_command(struct request *req, const struct command *command, struct abx_error *err)
{
	struct child *child = req->child;
	auto_json json_object *params = command_params(req, command, err);
	int64_t timeout = command->timeout;

	if (params == NULL)
		return -1;
	if (child->capabilities & EPP_EXEC_PIPE) {
		js_set(params, JS_BOOL("stdin", command->keeps_stdin));
		return flow_start_piped(&req->flow, child, "exec.pipe", params, FLOW_PIPE(EPP_OUT) | FLOW_PIPE(EPP_ERR),
		    timeout > 0 ? (timeout + TIMEOUT_GRACE_S) * 1000 : 0, err);
	}

	/* Plain EPP/1 has no word for "never". */
	if (timeout == 0)
		js_set(params, JS_INT("timeout", timeout = EPP_LIFETIME_MAX_S));
	if (child->capabilities & EPP_EXEC_STREAM)
		flow_start_noticed(&req->flow, child, "exec.start", params, (timeout + TIMEOUT_GRACE_S) * 1000);
	else
		rpc_call(child->peer, &req->op, "exec.run", params, (timeout + TIMEOUT_GRACE_S) * 1000, on_ran, req);
	return 0;
}

static int
handle_run(struct request *req, struct abx_error *err)
{
	struct command command;

	if (read_command(req, &command, err) < 0)
		return -1;
	/* Clients of this route send an empty list beside a whole command line. */
	if (js_count(command.args) == 0)
		command.args = NULL;
	output_collect(req, streq(command.encoding, "base64"));
	return start_command(req, &command, err);
}

static int
handle_stream(struct request *req, struct abx_error *err)
{
	struct command command;

	if (read_command(req, &command, err) < 0)
		return -1;
	output_stream(req, streq(command.encoding, "base64"), (int64_t[]){ 0, 0 });
	return start_command(req, &command, err);
}

const struct route command_routes[] = {
	{ "POST", "/sandboxes/:id/commands/run", ROUTE_SANDBOX, EPP_EXEC_RUN | EPP_EXEC_STREAM, .handle = handle_run },
	{ "POST", "/sandboxes/:id/commands/stream", ROUTE_SANDBOX, EPP_EXEC_RUN | EPP_EXEC_STREAM,
	    .handle = handle_stream },
	{ 0 },
};
