/* abx sandbox process, and abx sandbox logs. */
#include <signal.h>
#include <strings.h>

#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/table.h"
#include "epp/text.h"

static int
handle_list(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *answer = NULL;

	if (http_ask(inv, operand(inv, 0), &answer, err, "GET", "/processes") < 0)
		return -1;
	table_print_columns(js_get(answer, "processes"),
	    COLUMNS(COLUMN("pid", "pid"), COLUMN("status", "status"), COLUMN("command", "command")), NULL);
	return 0;
}

/* From 15, TERM or SIGTERM; 0 for anything else. */
static int
signal_number(const char *text)
{
	int64_t number;

	if (text_to_int(text, &number))
		return number > 0 && number < NSIG ? (int)number : 0;
	if (strncasecmp(text, "SIG", 3) == 0)
		text += 3;
	for (int i = 1; i < NSIG; i++)
		if (sigabbrev_np(i) != NULL && strcasecmp(sigabbrev_np(i), text) == 0)
			return i;
	return 0;
}

static int
handle_signal(struct invocation *inv, struct abx_error *err)
{
	int number = signal_number(flag_text(inv, "signal", "TERM"));
	auto_json json_object *body = js_object(JS_INT("signal", number));
	auto_free char *route = job_route(operand(inv, 1), "/signal");

	if (number == 0) {
		error_set(err, ABX_BAD_VALUE, "--signal takes a signal's number or name, such as 9 or KILL");
		return invocation_misuse(inv, err);
	}
	if (http_ask(inv, operand(inv, 0), NULL, err, "POST", route, .body = body) < 0)
		return -1;
	output_success(NULL, "Sent signal %d to process %s", number, operand(inv, 1));
	return 0;
}

static int
find_running(const struct connection *connection, const char *pid, bool *ret_running, struct abx_error *err)
{
	auto_json json_object *answer = NULL;

	if (http_call(connection, &answer, err, "GET", "/processes") < 0)
		return -1;
	js_foreach (process, js_get(answer, "processes"))
		if (streq(js_as_text(js_get(process, "pid")), pid))
			*ret_running = streq(js_as_text(js_get(process, "status")), "running");
	return 0;
}

static int
handle_logs(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	auto_job struct job job = { &connection, .collects = output.json };

	if (connection_open(&connection, inv, operand(inv, 0), err) < 0 ||
	    (!flag_given(inv, "follow") && find_running(&connection, operand(inv, 1), &job.quits_when_idle, err) < 0))
		return -1;

	int status = job_replay(&job, operand(inv, 1), err);
	inv->salvage = job_result(&job);
	if (status >= 0 && output.json)
		output_json(inv->salvage);
	return status;
}

static const struct command cmd_process_list = {
	.name = "list",
	.summary = "List the commands in a sandbox",
	ID_OPERAND,
	.handler = handle_list,
};

static const struct command cmd_process_signal = {
	.name = "signal",
	.summary = "Send a signal to a command",
	OPERANDS("ID PID", 2),
	.flags = FLAGS(FLAG("signal", 's', FLAG_TEXT, "SIGNAL", "Its number or name (default: 15)")),
	.handler = handle_signal,
};

const struct command cmd_process = {
	.name = "process",
	.summary = "List and signal a sandbox's commands",
	.subcommands = SUBCOMMANDS(&cmd_process_list, &cmd_process_signal),
};

const struct command cmd_logs = {
	.name = "logs",
	.summary = "Print the output of a running or recently ended command",
	.details = "PID is what `abx sandbox exec --background` printed. Ctrl-C leaves the command running.",
	OPERANDS("ID PID", 2),
	.flags = FLAGS(FLAG("follow", 'f', .help = "Go on until the command ends")),
	.handler = handle_logs,
};
