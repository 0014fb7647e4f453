#include "cli/e2b/pty_command.h"

#include <inttypes.h>

#include "cli/e2b/commands.h"
#include "cli/e2b/errand.h"
#include "cli/e2b/events.h"
#include "epp/text.h"

/* script runs $1 with $SHELL, so the user's own value has to go round it. */
static const char launcher[] = "export ABX_SHELL=\"$SHELL\" SHELL=/bin/sh TERM=\"${TERM:-xterm-256color}\"; "
			       "exec script -qefc \"$1\" /dev/null";
#define RESTORE_SHELL "SHELL=$ABX_SHELL; unset ABX_SHELL; [ -n \"$SHELL\" ] || unset SHELL\n"

/* A line with the terminal's device comes before the program's output. */
static int
greet(struct call *call, json_object *note, struct buf *output, bool has_ended, struct abx_error *err)
{
	const char *text = buf_text(output), *device = strstr(text, "/dev/pts/");
	const char *line_end = device != NULL ? strstr(device, "\r\n") : NULL;

	if (has_ended) {
		auto_free char *said = text_printable(text, output->len);

		return error_set(err, ABX_UNSUPPORTED,
		    "a terminal for another user than the default needs util-linux's `script` in the sandbox: %s",
		    said);
	}
	if (line_end == NULL)
		return 0;
	js_set(note, JS_OWN("tty", js_string_len(device, line_end - device)), JS_STR("user", call->user));
	buf_drop_front(output, line_end + strlen("\r\n") - output->data);
	if (events_start(call, launched_pid(note), err) < 0)
		return -1;
	return events_bytes(call, EVENTS_PTY, output->data, output->len, err);
}

int
pty_command_start(struct call *call, const struct launch *launch, struct abx_error *err)
{
	auto_buf struct buf script = { 0 };
	int64_t cols, rows;

	if (launched_read_size(call, &cols, &rows, err) < 0)
		return -1;
	buf_printf(&script, RESTORE_SHELL "stty cols %" PRId64 " rows %" PRId64 " && tty || exit\n", cols, rows);
	launched_write_exec(&script, launch);

	auto_json json_object *args = js_strings(JS_CHOICES("-c", launcher, "sh", buf_text(&script)));
	return commands_start(call, &(struct launch){ "/bin/sh", launch->cwd, .args = args }, greet, err);
}

int
pty_command_resize(struct call *call, json_object *note, struct abx_error *err)
{
	int64_t cols, rows;

	if (launched_read_size(call, &cols, &rows, err) < 0)
		return -1;

	auto_free char *width = xformat("%" PRId64, cols), *height = xformat("%" PRId64, rows);
	return errand_run(call->engine, js_as_text(js_get(note, "user")),
	    JS_CHOICES("stty", "-F", js_as_text(js_get(note, "tty")), "cols", width, "rows", height), NULL, err);
}
