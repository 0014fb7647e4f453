#include "plugins/cloud/shell_script.h"

#include <inttypes.h>

#include "epp/base64.h"
#include "epp/text.h"
#include "plugins/cloud/wrapper.h"

#define SAID_MAX KIB
#define TEXT_LINE_MAX MIB

static const char errand_frame[] = "export LC_ALL=C PATH=/usr/bin:/bin:$PATH; echo '#begin'; exec 3>&1 </dev/null\n"
				   "said=$({ { (eval \"$ABX_SCRIPT\") 2>&4 3>&- 4>&-; echo \" $?\" >&4; } |\n"
				   "base64 -w 1000 2>&4 >&3 || echo ' 127' >&4; } 4>&1)\n"
				   "printf '#status %s\\n%s\\n#end\\n' \"${said##* }\" \"${said% *}\"";

int
shell_script_start(
    struct shell_script *script, const struct shell *shell, const struct shell_job *job, struct abx_error *err)
{
	*script = (struct shell_script){ shell, shell->driver->start(shell, job, err), .status = -1 };
	return script->process != NULL ? 0 : -1;
}

static void
note(struct buf *said, const char *line, size_t len)
{
	if (len > 0 && said->len > 0 && said->len < SAID_MAX)
		buf_add_text(said, "; ");
	if (said->len < SAID_MAX)
		buf_add(said, line, min_size(len, SAID_MAX));
}

static int
read_line(struct shell_script *script, enum epp_channel channel, const char *line, size_t len, struct abx_error *err)
{
	if (!script->begun[channel]) {
		/* The backend's own shell may have had its say first. */
		if (!(script->begun[channel] = strstr(line, "#begin") != NULL))
			note(&script->said, line, len);
	} else if (channel == EPP_OUT && script->status >= 0) {
		if (!(script->has_verdict |= streq(line, "#end")))
			note(&script->said, line, len);
	} else if (has_prefix(line, "#status ") && text_to_int(line + strlen("#status "), &script->status)) {
		script->said.len = 0;
	} else if (has_prefix(line, "#wait ")) {
		script->sleeper[channel] = strtoll(line + strlen("#wait "), NULL, 10);
	} else if (!base64_parse(&script->bytes[channel], line, len)) {
		return error_set(err, ABX_PROVIDER, "the backend has garbled the output: %.100s", line);
	}
	return 0;
}

static int
read_lines(struct shell_script *script, enum epp_channel channel, struct abx_error *err)
{
	struct buf *text = &script->text[channel];
	char *line = buf_text(text), *end;

	for (; (end = memchr(line, '\n', text->data + text->len - line)) != NULL; line = end + 1) {
		*end = '\0';
		if (read_line(script, channel, line, end - line, err) < 0)
			return -1;
	}
	buf_drop_front(text, line - text->data);
	return text->len <= TEXT_LINE_MAX ? 0 : error_set(err, ABX_PROVIDER, "the backend sends a line without an end");
}

enum shell_event
shell_script_next(struct shell_script *script, int64_t deadline_ms, struct abx_error *err)
{
	/* A process that writes without a pause must not outrun the deadline. */
	if (monotonic_ms() >= deadline_ms)
		return SHELL_LATE;

	enum shell_event event = script->shell->driver->next(script->process, deadline_ms, script->text, err);
	if (event == SHELL_FAILED || read_lines(script, EPP_OUT, err) < 0 || read_lines(script, EPP_ERR, err) < 0)
		return SHELL_FAILED;
	if (event == SHELL_ENDED)
		script->shell->driver->release(take(&script->process));
	return event;
}

void
shell_script_linger(struct shell_script *script)
{
	int64_t deadline_ms = monotonic_ms() + WRAPPER_END_WAIT_MS;
	struct abx_error ignored;

	if (script->shell->driver->never_lingers)
		return;
	while (script->process != NULL && shell_script_next(script, deadline_ms, &ignored) == SHELL_OUTPUT)
		script->bytes[EPP_OUT].len = script->bytes[EPP_ERR].len = 0;
}

void
shell_script_release(struct shell_script *script)
{
	if (script->process != NULL)
		script->shell->driver->release(take(&script->process));
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++) {
		buf_release(&script->text[channel]);
		buf_release(&script->bytes[channel]);
	}
	buf_release(&script->said);
}

static int
start_errand(
    struct shell_script *script, const struct shell *shell, const struct shell_errand *errand, struct abx_error *err)
{
	auto_json json_object *env = js_object(JS_STR("ABX_SCRIPT", errand->text));
	auto_strv struct strv argv = { 0 };
	auto_buf struct buf data = { 0 };

	shell_add_words(&argv, CLOUD_ARGS("/bin/sh", "-c", errand_frame, "abx"));
	shell_add_words(&argv, errand->args);
	if (errand->data.data != NULL) {
		base64_add(&data, errand->data.data, errand->data.len);
		js_set(env, JS_STR("ABX_DATA", buf_text(&data)));
	}
	return shell_script_start(script, shell,
	    &(struct shell_job){ (const char *const *)argv.items, env, !errand->is_long, errand->call }, err);
}

int
shell_script_run(const struct shell *shell, const struct shell_errand *errand, struct abx_error *err)
{
	auto_shell_script struct shell_script script = { 0 };
	struct buf *bytes = &script.bytes[EPP_OUT];
	bool must_open = errand->opens_call;

	if (start_errand(&script, shell, errand, err) < 0)
		return -1;
	while (!script.has_verdict) {
		if (script.process == NULL)
			return error_set(err, ABX_CONNECTION, "the sandbox's shell ended without an answer%s%s",
			    script.said.len > 0 ? ": " : "", buf_text(&script.said));
		if (shell_script_next(&script, SHELL_NO_DEADLINE, err) == SHELL_FAILED)
			return -1;
		if (errand->output != NULL && bytes->len > 0) {
			if (must_open && epp_open(errand->call, NULL, err) < 0)
				return -1;
			must_open = false;
			buf_add(errand->output, bytes->data, bytes->len);
			if (errand->drain != NULL && errand->drain(errand, err) < 0)
				return -1;
			if (errand->output->len > CLOUD_ANSWER_MAX)
				return error_set(err, ABX_PROVIDER, "the sandbox's shell answers with too much");
		}
		bytes->len = 0;
	}
	if (script.said.len == 0)
		buf_printf(&script.said, "exit status %" PRId64, script.status);
	if (script.status != 0)
		error_set(err, errand->failure, "%s", buf_text(&script.said));
	shell_script_linger(&script);
	return (int)min_size(script.status, UINT8_MAX);
}
