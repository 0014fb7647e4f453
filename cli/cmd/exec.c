/* abx sandbox exec. */
#include "cli/cmd.h"
#include "cli/hint.h"
#include "cli/job.h"
#include "cli/output.h"

static int
start_in_background(struct job *job, struct abx_error *err)
{
	if (job_detach(job, err) < 0)
		return -1;

	auto_json json_object *result = js_object(JS_REF("pid", job->pid));
	if (output.json)
		output_json(result);
	else
		output_line("%s", js_as_text(job->pid));
	return 0;
}

static int
handle_exec(struct invocation *inv, struct abx_error *err)
{
	bool background = flag_given(inv, "background");
	auto_connection struct connection connection = { 0 };
	auto_job struct job job = { &connection, .collects = output.json && !flag_given(inv, "stream") };

	if (job_prepare(&job, inv, background ? 0 : EPP_COMMAND_TIMEOUT_DEFAULT_S, err) < 0 ||
	    connection_open(&connection, inv, operand(inv, 0), err) < 0)
		return -1;
	if (background)
		return start_in_background(&job, err);

	int status = job_run(&job, err);
	hint_after(&job, inv, status);
	if (status >= 0 || err->code != ABX_COMMAND_TIMEOUT)
		job_kill(&job);
	inv->salvage = job_result(&job);
	if (status >= 0 && output.json)
		output_json(inv->salvage);
	return status;
}

const struct command cmd_exec = {
	.name = "exec",
	.summary = "Run a command in a sandbox",
	.details = COMMAND_DETAILS "\nCtrl-C kills the command.",
	OPERANDS("ID -- COMMAND...", 1),
	.takes_command = true,
	.flags = FLAGS(ENV_FLAG,
	    FLAG("timeout", 't', FLAG_INT, "S",
		"Kill it after this long; 0 is never (default: 60, 0 in the background)"),
	    FLAG("background", .help = "Print its pid and leave it running"),
	    FLAG("stream", .help = "With --json, print raw output as it comes, then the exit code"), JOB_FLAGS),
	.handler = handle_exec,
};
