#include "cli/mcp/shell.h"

#include <inttypes.h>

/* Models write for bash, which an image need not have. */
#define LAUNCHER "command -v bash >/dev/null && exec bash -c \"$1\"; exec /bin/sh -c \"$1\""

/* Linux takes no longer argument. */
#define COMMAND_MAX (128 * KIB - 1)

int
shell_prepare(struct job *job, json_object *arguments, int64_t default_timeout_s, struct abx_error *err)
{
	json_object *given = NULL;
	const char *command, *cwd = NULL;
	int64_t timeout_s = default_timeout_s;

	if (js_read(arguments, err, JS_FIELD("command", &command, .required = true), JS_FIELD("cwd", &cwd),
		JS_FIELD("env", &given, .shape = JS_ENVIRONMENT), JS_FIELD("timeout", &timeout_s)) < 0)
		return -1;
	if (strlen(command) > COMMAND_MAX) {
		error_set(err, ABX_BAD_VALUE, "the command is over the limit of 128 KiB");
		return error_suggest(err, "Save it with write_file, and run that file.");
	}

	json_object *env = js_object();
	js_foreach_member (variable, given)
		js_set(env, JS_STR(variable.key, js_as_string(variable.value)));
	job->request = js_object(JS_STR("cmd", "/bin/sh"),
	    JS_OWN("args", js_strings(JS_CHOICES("-c", LAUNCHER, "sh", command))), JS_STR("encoding", "base64"),
	    JS_INT("timeout", timeout_s), JS_OWN("env", env), JS_OPTIONAL(JS_STR("cwd", is_set(cwd) ? cwd : NULL)));
	return 0;
}

void
transcript_release(struct transcript *transcript)
{
	excerpt_release(&transcript->streams[0]);
	excerpt_release(&transcript->streams[1]);
}

void
transcript_add(int stream, const char *bytes, size_t len, void *arg)
{
	struct transcript *transcript = arg;

	excerpt_add(&transcript->streams[stream], bytes, len);
}

void
transcript_drain(struct transcript *transcript, bool more_may_come, struct buf *text)
{
	excerpt_drain(&transcript->streams[0], more_may_come, text);
	if (transcript->streams[1].total == 0)
		return;
	remark(text, "stderr");
	buf_add_text(text, "\n");
	excerpt_drain(&transcript->streams[1], more_may_come, text);
}

void
shell_describe_exit(int64_t exit_code, struct buf *text)
{
	auto_free char *words = xformat("exit code %" PRId64, exit_code);

	remark(text, words);
}

void
shell_describe_end(const struct job *job, struct buf *text)
{
	if (job->gap)
		remark(text, "the provider has lost a part of this output");
	if (job->ended)
		shell_describe_exit(job->exit_code, text);
}
