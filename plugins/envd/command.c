#include "plugins/envd/command.h"

#include <signal.h>

#include "plugins/cloud/params.h"
#include "plugins/envd/processes.h"
#include "plugins/envd/wrapped.h"

struct command {
	const struct envd *envd;
	struct epp_call *call;
	struct script_process process;
	struct wrapper wrapper;
	struct command_params params;
	bool is_terminal;
};

#define auto_command __attribute__((cleanup(command_release)))

static void
command_release(struct command *command)
{
	script_release(&command->process);
	wrapper_release(&command->wrapper);
}

static int
pass_on(struct command *command, enum epp_channel channel, struct buf *bytes, struct abx_error *err)
{
	int status = bytes->len > 0 ? epp_write(command->call, channel, bytes->data, bytes->len, err) : 0;

	bytes->len = 0;
	return status;
}

/* Had the held bytes been a mark, its rest would have come before any other kind of event. */
static int
pass_on_held(struct command *command, struct abx_error *err)
{
	struct buf *held = command->wrapper.held;

	return pass_on(command, EPP_OUT, &held[EPP_OUT], err) < 0 ? -1 : pass_on(command, EPP_ERR, &held[EPP_ERR], err);
}

static bool
has_ended(const struct command *command)
{
	return command->wrapper.marked[EPP_OUT] && (command->is_terminal || command->wrapper.marked[EPP_ERR]);
}

/* Pass the output on until the command's end, or the deadline. */
static enum script_event
relay(struct command *command, int64_t deadline_ms, struct abx_error *err)
{
	struct script_process *process = &command->process;

	for (bool ended = false;;) {
		enum script_event event = script_next(process, deadline_ms, err);

		if (event == SCRIPT_FAILED || event == SCRIPT_LATE)
			return event == SCRIPT_LATE && ended ? SCRIPT_ENDED : event;
		/* A mark is written in one piece, so only a read that fills envd's buffer, of whole KiB, can cut it. */
		if (event == SCRIPT_OUTPUT)
			wrapper_sift(
			    &command->wrapper, process->channel, &process->output, process->output.len % KIB == 0);
		if ((event == SCRIPT_OUTPUT ? pass_on(command, process->channel, &process->output, err)
					    : pass_on_held(command, err)) < 0)
			return SCRIPT_FAILED;
		if (event == SCRIPT_ENDED)
			return event;
		if (!ended && (ended = has_ended(command)))
			deadline_ms = monotonic_ms() + WRAPPER_END_WAIT_MS;
	}
}

/* The watchdog has not struck: something has killed it, or only the output is behind. */
static enum script_event
enforce_timeout(struct command *command, bool *ret_killed, struct abx_error *err)
{
	*ret_killed = wrapped_signal(command->envd, command->wrapper.id, SIGKILL, command->call, err) == 0;
	if (!*ret_killed && err->code != ABX_NO_RESOURCE)
		return error_wrap(err, "the command has run past its timeout");
	return relay(command, CONNECT_NO_DEADLINE, err);
}

static int
follow(struct command *command, struct abx_error *err)
{
	auto_json json_object *info = js_object(JS_INT("pid", command->process.pid));
	int64_t timeout_s = command->params.timeout_s,
		deadline_ms = monotonic_ms() + timeout_s * 1000 + WRAPPER_GRACE_MS;
	bool killed = false;

	if (epp_open(command->call, info, err) < 0)
		return -1;

	enum script_event event = relay(command, timeout_s > 0 ? deadline_ms : CONNECT_NO_DEADLINE, err);
	if (event == SCRIPT_LATE)
		event = enforce_timeout(command, &killed, err);
	if (event == SCRIPT_FAILED)
		return -1;
	if (!has_ended(command))
		command->wrapper.exit_code = command->process.exit_code;
	return wrapper_conclude(&command->wrapper, timeout_s, killed, command->call, err);
}

int
command_run(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_command struct command command = { envd, .call = call };

	if (params_command(call, &command.params, err) < 0 ||
	    wrapped_start(&command.wrapper, &command.process, envd, &command.params, NULL, call, err) < 0)
		return -1;
	return follow(&command, err);
}

int
command_run_terminal(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_command struct command command = { envd, call, .is_terminal = true };
	auto_json json_object *size = params_size(call, err);
	auto_json json_object *envs = js_object(JS_STR("TERM", "xterm-256color"));
	struct terminal terminal;
	struct abx_error ignored;

	command.params = (struct command_params){ "/bin/bash", .env = envs, .keeps_stdin = true };
	if (!js_has(envd->envs, "LANG"))
		js_set(envs, JS_STR("LANG", "C.UTF-8"));
	/* Without the call, so that a cancellation cannot lose the pid of a shell that has started. */
	if (size == NULL || js_read(call->params, err, JS_FIELD("shell", &command.params.cmd)) < 0 ||
	    wrapped_start(&command.wrapper, &command.process, envd, &command.params, size, NULL, err) < 0)
		return -1;
	cloud_stream_follow(command.process.stream.http, call);
	processes_add_terminal(&terminal, envd, command.process.pid);

	int status = follow(&command, err);
	processes_remove_terminal(&terminal);
	if (status < 0)
		processes_hang_up_pid(envd, command.process.pid, &ignored);
	return status;
}
