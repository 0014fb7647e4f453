/* The tools that run a command to its end. */
#include "cli/mcp/shell.h"

#define PROBE \
	"uname -sm; echo \"user: $(id -un)\"; echo \"directory: $PWD\"; printf programs:; " \
	"for p in bash python3 pip node npm git cc make curl; do command -v $p >/dev/null && printf ' %s' $p; done; " \
	"echo"

static int
run_shell(struct tool_call *call, json_object *arguments, struct abx_error *err)
{
	auto_transcript struct transcript transcript = TRANSCRIPT(call->options->output_max);
	auto_job struct job job = { &call->connection, .sink = transcript_add, .sink_arg = &transcript };
	auto_buf struct buf text = { 0 };

	if (shell_prepare(&job, arguments, EPP_COMMAND_TIMEOUT_DEFAULT_S, err) < 0)
		return -1;

	int status = job_run(&job, err);
	if (status < 0 && err->code == ABX_COMMAND_TIMEOUT)
		error_suggest(err, "Give a larger timeout, or use start_task.");
	else
		job_kill(&job);
	transcript_drain(&transcript, false, &text);
	shell_describe_end(&job, &text);
	if (text.len > 0)
		call_say(call, text.data, text.len);
	call->failed = status != 0;
	return status < 0 ? -1 : 0;
}

static int
handle_run(struct tool_call *call, struct abx_error *err)
{
	return run_shell(call, call->arguments, err);
}

static int
handle_verify(struct tool_call *call, struct abx_error *err)
{
	auto_json json_object *arguments = js_object(JS_STR("command", PROBE));

	return run_shell(call, arguments, err);
}

const struct tool tool_run_command = {
	.name = "run_command",
	.title = "Run a command",
	.description =
	    "Run a shell command in the sandbox, and get its stdout, stderr and exit code. Each call has a new "
	    "shell with an empty stdin; files persist. Of long output you get the start and the end, so "
	    "redirect it to a file if you need it all. For servers and slow work, use start_task.",
	.parameters = PARAMETERS(SHELL_PARAMETERS,
	    PARAMETER(
		"timeout", "integer", "Seconds until it is killed (default: 60)", .min = 1, .max = EPP_LIFETIME_MAX_S)),
	.effect = TOOL_MAY_DESTROY,
	.target = TOOL_ANY_SANDBOX,
	.runs_programs = true,
	.handler = handle_run,
};

const struct tool tool_verify_sandbox = {
	.name = "verify_sandbox",
	.title = "Check a sandbox",
	.description =
	    "Check that the sandbox runs commands, and see its system, user, working directory and which common "
	    "programs it has.",
	.effect = TOOL_READS,
	.target = TOOL_ANY_SANDBOX,
	.handler = handle_verify,
};
