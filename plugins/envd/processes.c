#include "plugins/envd/processes.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>

#include "epp/base64.h"
#include "plugins/cloud/params.h"
#include "plugins/envd/wrapped.h"

#define INPUT_BLOCK (256 * KIB)

static pthread_mutex_t terminals_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, terminal) terminals;

void
processes_add_terminal(struct terminal *terminal, const struct envd *envd, int64_t pid)
{
	*terminal = (struct terminal){ .envd = envd, .pid = pid };
	pthread_mutex_lock(&terminals_lock);
	LIST_INSERT_HEAD(&terminals, terminal, entry);
	pthread_mutex_unlock(&terminals_lock);
}

void
processes_remove_terminal(struct terminal *terminal)
{
	pthread_mutex_lock(&terminals_lock);
	LIST_REMOVE(terminal, entry);
	pthread_mutex_unlock(&terminals_lock);
}

static bool
is_terminal(const struct envd *envd, int64_t pid)
{
	const struct terminal *terminal;

	pthread_mutex_lock(&terminals_lock);
	LIST_FOREACH (terminal, &terminals, entry)
		if (terminal->pid == pid && streq(terminal->envd->url, envd->url) &&
		    streq(terminal->envd->sandbox_id ?: "", envd->sandbox_id ?: ""))
			break;
	pthread_mutex_unlock(&terminals_lock);
	return terminal != NULL;
}

#define about_process(pid, ...) js_object(JS_OWN("process", js_object(JS_INT("pid", pid))) __VA_OPT__(, ) __VA_ARGS__)

static json_object *
ask_for_list(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	return connect_unary(
	    envd, &(struct connect_call){ "/process.Process/List", js_object(), call, .repeat = CLOUD_SAFE }, err);
}

static json_object *
describe(json_object *process)
{
	json_object *config = js_get(process, "config");
	auto_buf struct buf line = { 0 };

	buf_add_text(&line, js_as_string(js_get(config, "cmd")) ?: "");
	js_foreach (arg, js_get(config, "args"))
		buf_printf(&line, " %s", js_as_text(arg));
	return js_object(JS_REF("pid", js_get(process, "pid")),
	    JS_STR("command", wrapped_command_of(process) ?: buf_text(&line)), JS_STR("status", "running"));
}

/* envd lists a command for as long as its background jobs hold its output. */
int
processes_list(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *answer = ask_for_list(envd, call, err), *processes = js_array();
	auto_buf struct buf running = { 0 };
	bool asked = false;

	if (answer == NULL)
		return -1;
	js_foreach (process, js_get(answer, "processes")) {
		const char *id = wrapped_id_of(process);

		if (id != NULL && !asked && wrapped_list_running(envd, &running, call, err) < 0)
			return -1;
		asked |= id != NULL;
		if (id == NULL || strstr(buf_text(&running), id) != NULL)
			js_append(processes, describe(process));
	}
	call->result = js_object(JS_REF("processes", processes));
	return 0;
}

static int
signal_directly(const struct envd *envd, int64_t pid, int64_t number, struct epp_call *call, struct abx_error *err)
{
	if (number != SIGTERM && number != SIGKILL)
		return error_set(
		    err, ABX_UNSUPPORTED, "a process that abx did not start takes only the signals 9 and 15");
	return connect_tell(envd,
	    &(struct connect_call){ "/process.Process/SendSignal",
		about_process(pid, JS_STR("signal", number == SIGKILL ? "SIGNAL_SIGKILL" : "SIGNAL_SIGTERM")),
		.call = call },
	    err);
}

int
processes_signal(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	int64_t pid, number;

	if (params_pid(call, &pid, err) < 0 || params_signal(call, &number, err) < 0)
		return -1;

	auto_json json_object *answer = ask_for_list(envd, call, err);
	if (answer == NULL)
		return -1;
	js_foreach (process, js_get(answer, "processes")) {
		const char *id = wrapped_id_of(process);

		if (js_as_number(js_get(process, "pid")) == pid)
			return id != NULL ? wrapped_signal(envd, id, number, call, err)
					  : signal_directly(envd, pid, number, call, err);
	}
	return error_set(err, ABX_NO_RESOURCE, "the sandbox has no such process: %" PRId64, pid);
}

static int
close_stdin(const struct envd *envd, int64_t pid, struct epp_call *call, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };

	if (connect_tell(envd,
		&(struct connect_call){ "/process.Process/CloseStdin", about_process(pid), call, CLOUD_SAFE,
		    CLOUD_FOREVER, .reply = &reply },
		err) == 0)
		return 0;
	if (reply.status == 404 && err->code != ABX_NO_RESOURCE)
		return error_set(
		    err, ABX_UNSUPPORTED, "closing stdin needs envd 0.5.2 or later in the sandbox's template");
	return -1;
}

/* One block at a time keeps the order, and envd answers only once the process has taken it. */
int
processes_feed(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_buf struct buf block = { 0 }, text = { 0 };
	bool closes = false;
	int64_t pid;
	ssize_t len;

	if (params_pid(call, &pid, err) < 0 || js_read(call->params, err, JS_FIELD("close", &closes)) < 0 ||
	    epp_open(call, NULL, err) < 0)
		return -1;

	const char *channel = is_terminal(envd, pid) ? "pty" : "stdin";
	while ((len = epp_read(call, buf_reserve(&block, INPUT_BLOCK), INPUT_BLOCK, err)) > 0) {
		text.len = 0;
		base64_add(&text, block.data, len);
		if (connect_tell(envd,
			&(struct connect_call){ "/process.Process/SendInput",
			    about_process(pid, JS_OWN("input", js_object(JS_STR(channel, buf_text(&text))))), call,
			    .silence_ms = CLOUD_FOREVER },
			err) < 0)
			return -1;
	}
	return len < 0 ? -1 : closes ? close_stdin(envd, pid, call, err) : 0;
}

int
processes_resize(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *size = params_size(call, err);
	int64_t pid;

	if (size == NULL || params_pid(call, &pid, err) < 0)
		return -1;
	return connect_tell(envd,
	    &(struct connect_call){ "/process.Process/Update",
		about_process(pid, JS_OWN("pty", js_object(JS_REF("size", size)))), call, .repeat = CLOUD_SAFE },
	    err);
}

/* The wrapper leads the session, so its death hangs up on the shell, and envd then closes the terminal. */
int
processes_hang_up_pid(const struct envd *envd, int64_t pid, struct abx_error *err)
{
	return signal_directly(envd, pid, SIGKILL, NULL, err) < 0 && err->code != ABX_NO_RESOURCE ? -1 : 0;
}

int
processes_hang_up(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	int64_t pid;

	return params_pid(call, &pid, err) < 0 ? -1 : processes_hang_up_pid(envd, pid, err);
}
