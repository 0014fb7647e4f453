#include "plugins/cloud/shell_commands.h"

#include <inttypes.h>

#include "epp/embed.h"
#include "plugins/cloud/params.h"
#include "plugins/cloud/shell_script.h"
#include "plugins/cloud/wrapper.h"

#define PID_LINE_MAX 16
#define WINDOW "4194304" /* characters that a stream may be ahead of its reader */

EMBED(launch_text, "plugins/cloud/shell_launch.min");
EMBED(processes_text, "plugins/cloud/shell_processes.min");

struct command {
	struct epp_call *call;
	struct shell_script script;
	struct wrapper wrapper;
	struct command_params params;
	int64_t pid;
};

#define auto_command __attribute__((cleanup(command_release)))

static void
command_release(struct command *command)
{
	shell_script_release(&command->script);
	wrapper_release(&command->wrapper);
}

/* The errand's arguments are the verb, the pid and one more. */
static int
tell(const struct shell *shell, const char *verb, int64_t pid, const char *argument, struct shell_errand errand,
    struct abx_error *err)
{
	auto_free char *digits = xformat("%" PRId64, pid);

	errand.text = processes_text;
	errand.args = CLOUD_ARGS(verb, digits, argument);
	errand.failure = ABX_PROCESS;

	int status = shell_script_run(shell, &errand, err);
	if (status == WRAPPER_STATUS_ENDED)
		return error_set(err, ABX_NO_RESOURCE, "the sandbox has no such process: %s", digits);
	return status == 0 ? 0 : status < 0 ? -1 : error_wrap(err, "process %s", digits);
}

static int
start(struct command *command, const struct shell *shell, struct abx_error *err)
{
	const struct command_params *params = &command->params;
	auto_strv struct strv argv = { 0 }, run = { 0 };
	auto_json json_object *env = js_object();

	wrapper_prepare(&command->wrapper, params, &run, env);
	js_set(env, JS_STR("ABX_SCRIPT", launch_text),
	    JS_OPTIONAL(JS_STR("ABX_WINDOW", shell->driver->stores_output ? WINDOW : NULL)));
	js_remove(env, "ABX_WRAPPER"); /* what relays the output must not count as the wrapper */
	shell_add_words(&argv,
	    CLOUD_ARGS("/bin/sh", "-c", "eval \"$ABX_SCRIPT\"", "abx", "launch", command->wrapper.id, params->cwd ?: "",
		params->user ?: ""));
	shell_add_words(&argv, (const char *const *)run.items);
	return shell_script_start(&command->script, shell,
	    &(struct shell_job){ (const char *const *)argv.items, env, .call = command->call }, err);
}

/* The first line of stdout is the pid. */
static int
await_pid(struct command *command, struct abx_error *err)
{
	struct shell_script *script = &command->script;
	struct buf *out = &script->bytes[EPP_OUT], *errors = &script->bytes[EPP_ERR];

	while (strchr(buf_text(out), '\n') == NULL && out->len < PID_LINE_MAX && errors->len < CLOUD_ANSWER_MAX) {
		if (script->has_verdict)
			return error_set(err, ABX_BAD_VALUE, "%s", buf_text(&script->said));
		if (script->process == NULL)
			return error_set(err, ABX_EXECUTION, "the command was not seen to start: %.500s",
			    buf_text(errors->len > 0 ? errors : &script->said));
		if (shell_script_next(script, SHELL_NO_DEADLINE, err) == SHELL_FAILED)
			return -1;
	}

	char *end;
	if ((command->pid = strtoll(buf_text(out), &end, 10)) <= 0 || *end != '\n')
		return error_set(err, ABX_PROVIDER, "the command's output does not start with its pid");
	buf_drop_front(out, end + 1 - out->data);

	auto_json json_object *info = js_object(JS_INT("pid", command->pid));
	return epp_open(command->call, info, err);
}

/* Pass the output on until the command's end, or the deadline. */
static enum shell_event
relay(struct command *command, int64_t deadline_ms, struct abx_error *err)
{
	for (enum shell_event event = SHELL_OUTPUT; event != SHELL_FAILED;
	     event = shell_script_next(&command->script, deadline_ms, err)) {
		for (int channel = EPP_OUT; channel <= EPP_ERR; channel++) {
			struct buf *bytes = &command->script.bytes[channel];

			if (bytes->len > 0)
				wrapper_sift(&command->wrapper, channel, bytes, true);
			if (bytes->len > 0 && epp_write(command->call, channel, bytes->data, bytes->len, err) < 0)
				return SHELL_FAILED;
			bytes->len = 0;
			if (command->script.sleeper[channel] > 0 &&
			    tell(command->script.shell, "caught_up", command->script.sleeper[channel], NULL,
				(struct shell_errand){ .call = command->call }, err) < 0)
				return SHELL_FAILED;
			command->script.sleeper[channel] = 0;
		}
		if (command->wrapper.marked[EPP_OUT] && command->wrapper.marked[EPP_ERR])
			return SHELL_ENDED;
		if (command->script.process == NULL)
			return error_set(err, ABX_CONNECTION, "the output ended before the command was seen to end");
		if (event == SHELL_LATE)
			return event;
	}
	return SHELL_FAILED;
}

int
shell_commands_run(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	auto_command struct command command = { .call = call };
	bool killed = false;

	if (params_command(call, &command.params, err) < 0 || start(&command, shell, err) < 0 ||
	    await_pid(&command, err) < 0)
		return -1;

	int64_t timeout_s = command.params.timeout_s,
		deadline_ms = monotonic_ms() + timeout_s * 1000 + WRAPPER_GRACE_MS;
	enum shell_event event = relay(&command, timeout_s > 0 ? deadline_ms : SHELL_NO_DEADLINE, err);
	if (event == SHELL_LATE) {
		/* The watchdog has not struck: something has killed it, or only the output is behind. */
		killed = tell(shell, "signal_pid", command.pid, "9", (struct shell_errand){ .call = call }, err) == 0;
		if (!killed && err->code != ABX_NO_RESOURCE)
			return error_wrap(err, "the command has run past its timeout");
		event = relay(&command, SHELL_NO_DEADLINE, err);
	}
	if (event == SHELL_FAILED || wrapper_conclude(&command.wrapper, timeout_s, killed, call, err) < 0)
		return -1;
	shell_script_linger(&command.script);
	return 0;
}

int
shell_commands_list(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	auto_buf struct buf lines = { 0 };
	const struct shell_errand errand = { processes_text, CLOUD_ARGS("list"), .call = call, ABX_PROCESS, &lines };

	if (shell_script_run(shell, &errand, err) != 0)
		return -1;

	json_object *processes = js_array();
	for (char *rest = buf_text(&lines), *line, *words; is_set(line = strsep(&rest, "\n"));) {
		int64_t pid = strtoll(line, &words, 10);

		js_append(processes,
		    js_object(
			JS_INT("pid", pid), JS_STR("command", words + (*words == ' ')), JS_STR("status", "running")));
	}
	call->result = js_object(JS_OWN("processes", processes));
	return 0;
}

int
shell_commands_signal(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	int64_t pid, number;

	if (params_pid(call, &pid, err) < 0 || params_signal(call, &number, err) < 0)
		return -1;

	auto_free char *digits = xformat("%" PRId64, number);
	return tell(shell, "signal_pid", pid, digits, (struct shell_errand){ .call = call }, err);
}

/* One block at a time keeps the order, and the script ends only once the pipe has taken it. */
int
shell_commands_feed(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	auto_free char *block = xalloc(SHELL_SCRIPT_DATA_MAX);
	struct shell_errand errand = { .data.data = block, .call = call, .is_long = true };
	bool closes = false;
	int64_t pid;
	ssize_t len;

	if (params_pid(call, &pid, err) < 0 || js_read(call->params, err, JS_FIELD("close", &closes)) < 0 ||
	    epp_open(call, NULL, err) < 0)
		return -1;
	while ((len = epp_read(call, block, SHELL_SCRIPT_DATA_MAX, err)) > 0) {
		errand.data.len = len;
		if (tell(shell, "feed", pid, "false", errand, err) < 0)
			return -1;
	}
	if (len < 0 || !closes)
		return (int)len;
	/* A command may well end as soon as it has read enough. */
	bool has_fed = errand.data.len > 0;
	errand.data.len = 0;
	return tell(shell, "feed", pid, "true", errand, err) == 0 || (has_fed && err->code == ABX_NO_RESOURCE) ? 0 : -1;
}
