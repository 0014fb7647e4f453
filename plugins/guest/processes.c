#include "plugins/guest/processes.h"

#include <inttypes.h>
#include <signal.h>

#include "plugins/guest/reader.h"
#include "plugins/guest/reaper.h"
#include "plugins/guest/terminal.h"

static int
read_pid(struct job *job, int64_t *ret_pid, struct abx_error *err)
{
	const char *key = js_has(job->params, "process_id") ? "process_id" : "pid"; /* the pty methods' name for it */

	return js_read_text(job->params, err, JS_FIELD(key, ret_pid, .required = true, .min = 2, .max = INT32_MAX));
}

static int
no_such_process(int64_t pid, struct abx_error *err)
{
	error_set(err, ABX_NO_RESOURCE, "the sandbox has no such process: %" PRId64, pid);
	return error_suggest(err, "It has ended or never was. The output of ended commands is kept only for a while.");
}

static int
list_running(struct job *job, struct abx_error *)
{
	json_object *processes = js_array();
	struct command *command;

	TAILQ_FOREACH_REVERSE (command, &commands, command_list, entry)
		if (command->state == COMMAND_RUNNING)
			js_append(processes,
			    js_object(JS_INT("pid", command->pid), JS_STR("command", command->line),
				JS_STR("status", "running")));
	job->result = js_object(JS_OWN("processes", processes));
	return 0;
}

int
processes_list(struct job *job, struct abx_error *err)
{
	/* The answer may be more than the socket takes at once. */
	return job_fork(job, list_running, err);
}

static int
send_signal(struct job *job, int number, struct abx_error *err)
{
	int64_t pid;

	if (read_pid(job, &pid, err) < 0)
		return -1;

	struct command *command = command_find(pid);
	if (number == SIGKILL && command != NULL && command->state == COMMAND_RUNNING)
		reaper_kill_tree(command->reaper, command->pid);
	else if (kill((pid_t)pid, number) < 0)
		return errno == ESRCH ? no_such_process(pid, err)
				      : error_errno(err, ABX_PROCESS, "cannot signal %" PRId64, pid);
	return 0;
}

int
processes_signal(struct job *job, struct abx_error *err)
{
	int64_t number = SIGTERM;

	if (js_read(job->params, err, JS_FIELD("signal", &number, .max = NSIG - 1)) < 0)
		return -1;
	return send_signal(job, (int)number, err);
}

int
processes_kill(struct job *job, struct abx_error *err)
{
	return send_signal(job, SIGKILL, err);
}

static int
copy_input(struct job *job, struct abx_error *err)
{
	if (job_open(job, NULL, err) < 0)
		return -1;
	if (job_read_into(job, job->kept_fd, "to the command", err) == 0) {
		close_at(&job->kept_fd); /* before the answer, which tells the caller that it is closed */
		return 0;
	}
	return err->code == ABX_FILE ? error_set(err, ABX_PROCESS, "the command no longer reads its stdin") : -1;
}

int
processes_feed(struct job *job, struct abx_error *err)
{
	bool closes = false;
	int64_t pid;

	if (read_pid(job, &pid, err) < 0 || js_read(job->params, err, JS_FIELD("close", &closes)) < 0)
		return -1;

	struct command *command = command_find(pid);
	if (command == NULL || command->state != COMMAND_RUNNING)
		return no_such_process(pid, err);
	if (command->input < 0) {
		error_set(err, ABX_PROCESS, "the stdin of process %" PRId64 " is closed", pid);
		return error_suggest(err, "Start the command with \"stdin\": true to write to it.");
	}
	job->kept_fd = command->input;
	if (job_fork(job, copy_input, err) < 0)
		return -1;
	if (closes && !command->on_terminal)
		close_at(&command->input);
	return 0;
}

int
processes_attach(struct job *job, struct abx_error *err)
{
	const char *key = js_as_string(js_get(job->params, "key"));
	int64_t pid = 0, offsets[2] = { 0, 0 };

	if ((key == NULL && read_pid(job, &pid, err) < 0) ||
	    js_read(job->params, err, JS_FIELD("out_offset", &offsets[EPP_OUT], .max = INT64_MAX),
		JS_FIELD("err_offset", &offsets[EPP_ERR], .max = INT64_MAX)) < 0)
		return -1;

	struct command *command = key != NULL ? command_find_by_key(key) : command_find(pid);
	if (command == NULL && key != NULL)
		return error_set(err, ABX_PROCESS, "the link to the sandbox broke, and the command is not known there");
	if (command == NULL)
		return no_such_process(pid, err);
	if (offsets[EPP_OUT] > command->outputs[EPP_OUT].backlog.end ||
	    offsets[EPP_ERR] > command->outputs[EPP_ERR].backlog.end)
		return error_set(err, ABX_BAD_VALUE, "Last-Event-ID is past the end of this command's output");
	reader_attach(command, take_fd(&job->link.fd), offsets);
	return 0;
}

static struct command *
find_terminal(struct job *job, struct abx_error *err)
{
	int64_t pid;

	if (read_pid(job, &pid, err) < 0)
		return NULL;

	struct command *command = command_find(pid);
	if (command != NULL && command->on_terminal && command->input >= 0)
		return command;
	no_such_process(pid, err);
	return NULL;
}

int
processes_resize(struct job *job, struct abx_error *err)
{
	struct command *command = find_terminal(job, err);
	struct winsize size;

	if (command == NULL || terminal_read_size(job->params, &size, err) < 0)
		return -1;
	return ioctl(command->input, TIOCSWINSZ, &size) < 0
	    ? error_errno(err, ABX_PROCESS, "cannot resize the terminal")
	    : 0;
}

int
processes_hang_up(struct job *job, struct abx_error *err)
{
	struct command *command = find_terminal(job, err);

	if (command == NULL)
		return -1;
	command_hang_up(command);
	return 0;
}
