#include "plugins/envd/script.h"

#include <inttypes.h>
#include <signal.h>
#include <strings.h>

#include "epp/base64.h"
#include "epp/text.h"

#define COMPLAINT_MAX KIB

/* The script is in the environment, where ps does not show it. */
static json_object *
describe(const struct envd *envd, const struct script *script)
{
	json_object *args = js_strings(JS_CHOICES("-c", "eval \"$ABX_SCRIPT\"", "abx")), *envs = js_copy(envd->envs);

	for (const char *const *arg = script->args; arg != NULL && *arg != NULL; arg++)
		js_append(args, js_string(*arg));
	js_foreach_member (variable, script->envs)
		js_set(envs, JS_REF(variable.key, variable.value));
	js_set(envs, JS_STR("ABX_SCRIPT", script->text));
	return js_object(JS_OWN("process",
			     js_object(JS_STR("cmd", "/bin/sh"), JS_OWN("args", args), JS_OWN("envs", envs),
				 JS_OPTIONAL(JS_STR("cwd", script->cwd)))),
	    JS_BOOL("stdin", script->keeps_stdin), JS_OPTIONAL(JS_STR("tag", script->tag)),
	    JS_OPTIONAL(JS_OWN("pty", script->terminal != NULL ? js_object(JS_REF("size", script->terminal)) : NULL)));
}

int
script_start(
    struct script_process *process, const struct envd *envd, const struct script *script, struct abx_error *err)
{
	const struct connect_call start = { "/process.Process/Start", describe(envd, script), script->call,
		.user = script->user };
	auto_json json_object *first = NULL;

	if (connect_open(&process->stream, envd, &start, err) < 0 ||
	    connect_next(&process->stream, CONNECT_NO_DEADLINE, &first, err) == CONNECT_FAILED)
		return -1;
	if (js_read_text(
		js_get(js_get(first, "event"), "start"), err, JS_FIELD("pid", &process->pid, .required = true)) < 0)
		return error_recode(err, ABX_PROVIDER, "envd's first event");
	return 0;
}

/* Go reports a death by signal only in words, such as "signal: killed (core dumped)". */
static int
signal_in(const char *status)
{
	for (int number = 1; has_prefix(status, "signal: ") && number < SIGRTMIN; number++) {
		const char *words = number == SIGABRT ? "aborted" : sigdescr_np(number);

		if (words != NULL && strncasecmp(status + strlen("signal: "), words, strlen(words)) == 0)
			return number;
	}
	return 0;
}

/* Protobuf's JSON leaves out zero, so an absent code is 0 only if the process is said to have exited. */
static int
read_exit(json_object *end, int64_t *ret_code, struct abx_error *err)
{
	const char *status = "";
	bool exited = false;

	*ret_code = INT64_MIN;
	if (js_read_text(end, err, JS_FIELD("exitCode", ret_code), JS_FIELD("exit_code", ret_code),
		JS_FIELD("status", &status), JS_FIELD("exited", &exited)) < 0)
		return error_recode(err, ABX_PROVIDER, "envd's last event");
	if (*ret_code >= 0 || (has_prefix(status, "exit status ") && text_to_int(strrchr(status, ' ') + 1, ret_code)))
		return 0;
	if (signal_in(status) != 0)
		*ret_code = 128 + signal_in(status);
	else if (*ret_code == INT64_MIN && (exited || streq(status, "exited")))
		*ret_code = 0;
	else
		return error_set(
		    err, ABX_EXECUTION, "envd does not say how the process ended: %.200s", js_print(end, NULL));
	return 0;
}

static enum script_event
finish(struct script_process *process, json_object *end, struct abx_error *err)
{
	enum connect_outcome outcome;

	do {
		auto_json json_object *stray = NULL;

		outcome = connect_next(&process->stream, CONNECT_NO_DEADLINE, &stray, err);
	} while (outcome == CONNECT_MESSAGE);
	return outcome == CONNECT_FAILED || read_exit(end, &process->exit_code, err) < 0 ? SCRIPT_FAILED : SCRIPT_ENDED;
}

enum script_event
script_next(struct script_process *process, int64_t deadline_ms, struct abx_error *err)
{
	auto_json json_object *message = NULL;

	/* A process that writes without a pause must not outrun the deadline. */
	if (monotonic_ms() >= deadline_ms)
		return SCRIPT_LATE;
	switch (connect_next(&process->stream, deadline_ms, &message, err)) {
	case CONNECT_FAILED:
		return SCRIPT_FAILED;
	case CONNECT_LATE:
		return SCRIPT_LATE;
	case CONNECT_ENDED:
		return error_set(err, ABX_CONNECTION, "envd ended the stream before the process had ended");
	case CONNECT_MESSAGE:
		break;
	}

	json_object *event = js_get(message, "event"), *data = js_get(event, "data");
	if (js_has(event, "end"))
		return finish(process, js_get(event, "end"), err);

	struct js_bytes text = js_as_bytes(js_get(data, "stdout") ?: js_get(data, "stderr") ?: js_get(data, "pty"));
	process->channel = js_has(data, "stderr") ? EPP_ERR : EPP_OUT;
	process->output.len = 0;
	if (text.len > 0 && !base64_parse(&process->output, text.data, text.len))
		return error_set(err, ABX_PROVIDER, "envd sent output that is not base64");
	return text.len > 0 ? SCRIPT_OUTPUT : SCRIPT_IDLE;
}

void
script_release(struct script_process *process)
{
	connect_close(&process->stream);
	buf_release(&process->output);
}

int
script_run(const struct envd *envd, const struct script *script, script_sink_fn *sink, void *arg, enum abx_code failure,
    struct abx_error *err)
{
	auto_script struct script_process process = { 0 };
	auto_buf struct buf complaint = { 0 };
	const struct buf *output = &process.output;
	enum script_event event;

	if (script_start(&process, envd, script, err) < 0)
		return -1;
	while ((event = script_next(&process, CONNECT_NO_DEADLINE, err)) != SCRIPT_ENDED) {
		if (event == SCRIPT_FAILED)
			return -1;
		if (event == SCRIPT_OUTPUT && process.channel == EPP_ERR)
			buf_add(&complaint, output->data, min_size(output->len, COMPLAINT_MAX - complaint.len));
		else if (event == SCRIPT_OUTPUT && sink != NULL && sink(output->data, output->len, arg, err) < 0)
			return -1;
	}
	while (complaint.len > 0 && complaint.data[complaint.len - 1] == '\n')
		complaint.len--;
	if (complaint.len == 0)
		buf_printf(&complaint, "exit status %" PRId64, process.exit_code);
	if (process.exit_code != 0)
		error_set(err, failure, "%s", buf_text(&complaint));
	return (int)min_size(process.exit_code, UINT8_MAX);
}
