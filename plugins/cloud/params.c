#include "plugins/cloud/params.h"

#include <signal.h>

int
params_id(struct epp_call *call, const char **ret_id, struct abx_error *err)
{
	return js_read(call->params, err, JS_FIELD("sandbox_id", ret_id, .required = true));
}

int
params_path(struct epp_call *call, const char **ret_path, struct abx_error *err)
{
	return js_read(call->params, err, JS_FIELD("path", ret_path, .required = true));
}

int
params_port(struct epp_call *call, int64_t *ret_port, struct abx_error *err)
{
	return js_read(call->params, err, JS_FIELD("port", ret_port, .required = true, .min = 1, .max = UINT16_MAX));
}

int
params_timeout(struct epp_call *call, int64_t *ret_seconds, struct abx_error *err)
{
	return js_read(
	    call->params, err, JS_FIELD("timeout", ret_seconds, .required = true, .min = 1, .max = INT32_MAX));
}

int
params_pid(struct epp_call *call, int64_t *ret_pid, struct abx_error *err)
{
	const char *key = has_prefix(call->method, "pty.") ? "process_id" : "pid";

	return js_read_text(call->params, err, JS_FIELD(key, ret_pid, .required = true, .min = 1, .max = UINT32_MAX));
}

int
params_signal(struct epp_call *call, int64_t *ret_number, struct abx_error *err)
{
	*ret_number = streq(call->method, "process.kill") ? SIGKILL : SIGTERM;
	return js_read(call->params, err, JS_FIELD("signal", ret_number, .max = NSIG - 1));
}

json_object *
params_size(struct epp_call *call, struct abx_error *err)
{
	int64_t cols = 80, rows = 24;

	if (js_read(call->params, err, JS_FIELD("cols", &cols, .min = 1, .max = UINT16_MAX),
		JS_FIELD("rows", &rows, .min = 1, .max = UINT16_MAX)) < 0)
		return NULL;
	return js_object(JS_INT("cols", cols), JS_INT("rows", rows));
}

int
params_command(struct epp_call *call, struct command_params *ret_command, struct abx_error *err)
{
	struct command_params command = { .timeout_s = EPP_COMMAND_TIMEOUT_DEFAULT_S };

	if (js_read(call->params, err, JS_FIELD("cmd", &command.cmd, .required = true),
		JS_FIELD("args", &command.args, .shape = JS_STRINGS),
		JS_FIELD("env", &command.env, .shape = JS_ENVIRONMENT), JS_FIELD("cwd", &command.cwd),
		JS_FIELD("user", &command.user), JS_FIELD("stdin", &command.keeps_stdin),
		JS_FIELD("timeout", &command.timeout_s, .max = INT32_MAX)) < 0)
		return -1;
	command.cwd = is_set(command.cwd) ? command.cwd : NULL;
	command.user = is_set(command.user) ? command.user : NULL;
	*ret_command = command;
	return 0;
}
