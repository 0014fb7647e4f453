/* envd's service process.Process. */
#include <signal.h>

#include "cli/e2b/commands.h"
#include "cli/e2b/paths.h"
#include "cli/e2b/pty_command.h"
#include "cli/e2b/routes.h"
#include "cli/e2b/terminal.h"

static int
handle_start(struct call *call, struct abx_error *err)
{
	struct launch launch = { 0 };
	const char *tag;

	if (js_read(call->body, err, JS_FIELD("tag", &tag)) < 0 ||
	    js_read(js_get(call->body, "process"), err, JS_FIELD("cmd", &launch.cmd, .required = true),
		JS_FIELD("args", &launch.args, .shape = JS_STRINGS),
		JS_FIELD("envs", &launch.envs, .shape = JS_ENVIRONMENT), JS_FIELD("cwd", &launch.cwd)) < 0)
		return -1;
	if (js_get(call->body, "pty") == NULL)
		return commands_start(call, &launch, NULL, err);
	if (paths_drop_default_user(call, err) < 0)
		return -1;
	if (call->user != NULL)
		return pty_command_start(call, &launch, err);

	auto_free char *cwd = is_set(launch.cwd) && launch.cwd[0] == '~' ? paths_absolute(call, launch.cwd, err)
									 : xstrdup(launch.cwd ?: "");
	return (launch.cwd = cwd) == NULL ? -1 : terminal_start(call, &launch, err);
}

static int
handle_connect(struct call *call, struct abx_error *err)
{
	auto_json json_object *note = launched_select(call, err);

	if (note == NULL)
		return -1;

	struct terminal *terminal = terminal_find(call->memo, note);
	return terminal != NULL ? terminal_connect(call, terminal, err) : commands_connect(call, note, err);
}

static int
handle_list(struct call *call, struct abx_error *err)
{
	auto_json json_object *answer = NULL;

	if (http_call(call->engine, &answer, err, "GET", "/processes") < 0)
		return -1;

	json_object *processes = js_array();
	js_foreach (process, js_get(answer, "processes")) {
		auto_json json_object *note = launched_by_id(call->memo, js_get(process, "pid"));

		js_append(processes,
		    js_object(JS_REF("pid", js_get(note, "pid")), JS_OPTIONAL(JS_REF("tag", js_get(note, "tag"))),
			JS_OWN("config",
			    js_ref(js_get(note, "config")) ?: js_object(JS_REF("cmd", js_get(process, "command"))))));
	}
	return call_reply(call, 200, js_object(JS_OWN("processes", processes)));
}

/* body is consumed. */
static int
tell_process(struct call *call, const char *rest, json_object *body, struct abx_error *err)
{
	auto_json json_object *consumed = body, *note = launched_select(call, err);
	auto_free char *route = note != NULL ? launched_route(note, rest) : NULL;

	if (route == NULL || http_call(call->engine, NULL, err, "POST", route, .body = consumed) < 0)
		return -1;
	return call_reply(call, 200, js_object());
}

static int
handle_input(struct call *call, struct abx_error *err)
{
	json_object *input = js_get(call->body, "input");
	struct js_bytes bytes = { "", 0 }, keys = { 0 };

	if (js_read(input, err, JS_FIELD("stdin", &bytes), JS_FIELD("pty", &keys)) < 0)
		return -1;

	auto_json json_object *note = launched_select(call, err);
	if (note == NULL)
		return -1;
	if (keys.data == NULL || js_has(note, "tty"))
		return tell_process(call, "/stdin",
		    js_object(JS_REF("data", js_get(input, keys.data == NULL ? "stdin" : "pty")),
			JS_STR("encoding", "base64")),
		    err);
	return terminal_type(call, note, keys, err) < 0 ? -1 : call_reply(call, 200, js_object());
}

static int
handle_close_stdin(struct call *call, struct abx_error *err)
{
	auto_json json_object *note = launched_select(call, err);

	if (note != NULL && (js_has(note, "tty") || terminal_find(call->memo, note) != NULL))
		return error_set(err, ABX_BAD_VALUE, "a terminal's input cannot be closed: send it the byte 4");
	return tell_process(call, "/stdin", js_object(JS_BOOL("close", true)), err);
}

static int
handle_signal(struct call *call, struct abx_error *err)
{
	int index = list_index(
	    JS_CHOICES("SIGNAL_SIGKILL", "9", "SIGNAL_SIGTERM", "15"), js_as_text(js_get(call->body, "signal")));

	if (index < 0)
		return call_unimplemented(err, "signals other than SIGNAL_SIGTERM and SIGNAL_SIGKILL");
	return tell_process(call, "/signal", js_object(JS_INT("signal", index < 2 ? SIGKILL : SIGTERM)), err);
}

static int
handle_update(struct call *call, struct abx_error *err)
{
	auto_json json_object *note = launched_select(call, err);

	if (note == NULL || (js_has(note, "tty") ? pty_command_resize : terminal_resize)(call, note, err) < 0)
		return -1;
	return call_reply(call, 200, js_object());
}

const struct call_route process_routes[] = {
	{ "POST", "/process.Process/Start", CALL_STREAM, handle_start },
	{ "POST", "/process.Process/Connect", CALL_STREAM, handle_connect },
	{ "POST", "/process.Process/List", CALL_UNARY, handle_list },
	{ "POST", "/process.Process/SendInput", CALL_UNARY, handle_input },
	{ "POST", "/process.Process/CloseStdin", CALL_UNARY, handle_close_stdin },
	{ "POST", "/process.Process/SendSignal", CALL_UNARY, handle_signal },
	{ "POST", "/process.Process/Update", CALL_UNARY, handle_update },
	{ 0 },
};
