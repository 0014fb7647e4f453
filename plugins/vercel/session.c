#include "plugins/vercel/session.h"

#include <archive.h>
#include <archive_entry.h>

#include "plugins/cloud/absence.h"
#include "plugins/cloud/feed.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/params.h"
#include "plugins/cloud/shell_script.h"
#include "plugins/vercel/api.h"

#define REOPENINGS_MAX 3

struct process {
	struct epp_call *call;
	char *session, *id;
	struct feed log;
	struct cloud_reply reply;
	size_t taken[2], to_skip[2];
	int reopenings;
	bool has_exited, is_replay;
};

static char *
find_session(const char *name, bool afresh, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *memo = afresh ? NULL : memo_get(name);

	if (js_get(memo, "session") != NULL)
		return xstrdup(cloud_text(memo, "session"));

	auto_json json_object *box = api_settle(api_fetch(name, false, call, err), call, err);
	if (box != NULL && !api_has_status(box, "paused"))
		return xstrdup(cloud_text(box, "session.id"));
	if (box != NULL)
		absence_paused(name, err);
	return NULL;
}

/* Opens *ret_stream or, without it, reads the whole answer. */
static int
post_to(const char *session, struct cloud_request request, struct cloud_stream **ret_stream, struct abx_error *err)
{
	request.method = "POST";
	request.args = CLOUD_ARGS(session);
	request.query = API_QUERY();
	if (ret_stream == NULL)
		return cloud_send(&api, &request, err);
	return (*ret_stream = cloud_open(&api, &request, err)) != NULL ? 0 : -1;
}

/* A session that is over refuses a request without running it, so that may go to the next.  Returns the session. */
static char *
post(const struct shell *shell, struct cloud_request request, struct cloud_stream **ret_stream, struct abx_error *err)
{
	auto_free char *session = find_session(shell->sandbox_id, false, request.call, err);

	if (session == NULL || post_to(session, request, ret_stream, err) == 0)
		return take(&session);

	int status = request.reply->status;
	auto_free char *next =
	    status == 410 || status == 422 ? find_session(shell->sandbox_id, true, request.call, err) : NULL;
	return next != NULL && !streq(next, session) && post_to(next, request, ret_stream, err) == 0 ? take(&next)
												     : NULL;
}

static void
release(void *arg)
{
	struct process *process = arg;

	feed_release(&process->log);
	cloud_reply_release(&process->reply);
	free(process->session);
	free(process->id);
	free(process);
}

static void *
start(const struct shell *shell, const struct shell_job *job, struct abx_error *err)
{
	struct process *process = xalloc(sizeof(*process));
	auto_json json_object *body =
	    js_object(JS_STR("command", job->argv[0]), JS_OWN("args", js_strings(job->argv + 1)),
		JS_REF("env", job->env), JS_BOOL("wait", true), JS_BOOL("logs", true));

	process->call = job->call;
	process->session = post(shell,
	    (struct cloud_request){ .path = API_SESSION "/cmd",
		.json = body,
		.call = job->call,
		.silence_ms = CLOUD_FOREVER,
		.reply = &process->reply },
	    &process->log.stream, err);
	if (process->session != NULL)
		return process;
	release(process);
	return NULL;
}

/* The command is never sent again: its log starts from the beginning. */
static enum shell_event
reopen(struct process *process, struct abx_error *err)
{
	if (process->id == NULL || process->reopenings++ >= REOPENINGS_MAX)
		return SHELL_FAILED;
	feed_release(&process->log);
	process->is_replay = true;
	memcpy(process->to_skip, process->taken, sizeof(process->taken));
	process->log.stream = cloud_open(&api,
	    &(struct cloud_request){ "GET", API_SESSION "/cmd/{}/logs", CLOUD_ARGS(process->session, process->id),
		API_QUERY(), .call = process->call, .silence_ms = CLOUD_FOREVER },
	    err);
	return process->log.stream != NULL ? SHELL_OUTPUT : SHELL_FAILED;
}

static int
take_event(struct process *process, const char *line, size_t len, struct buf text[2], struct abx_error *err)
{
	auto_json json_object *event = js_parse(line, len, err);
	int channel = list_index(JS_CHOICES("stdout", "stderr"), cloud_text(event, "stream"));

	if (event == NULL)
		return error_recode(err, ABX_PROVIDER, "a line from Vercel");
	if (streq(cloud_text(event, "stream"), "error"))
		return error_set(err, ABX_CONNECTION, "Vercel ended the output: %s", cloud_text(event, "data.message"));
	if (process->id == NULL)
		process->id = xstrdup(js_as_string(cloud_member(event, "command.id")));
	process->has_exited |= cloud_member(event, "command.exitCode") != NULL;
	if (channel < 0)
		return 0;

	struct js_bytes data = js_as_bytes(js_get(event, "data"));
	size_t old = min_size(process->to_skip[channel], data.len);
	process->to_skip[channel] -= old;
	if (data.len > old) {
		buf_add(&text[channel], data.data + old, data.len - old);
		process->taken[channel] += data.len - old;
		process->reopenings = 0;
	}
	return 0;
}

static enum shell_event
next(void *arg, int64_t deadline_ms, struct buf text[2], struct abx_error *err)
{
	struct process *process = arg;
	int ready = feed_await(&process->log, deadline_ms, err);
	size_t len;

	if (ready == 0)
		return SHELL_LATE;
	if (process->log.ended && (process->has_exited || process->is_replay))
		return SHELL_ENDED;
	if (process->log.ended)
		ready = error_set(err, ABX_CONNECTION, "Vercel ended the output before the command had ended");
	if (ready < 0)
		return err->code == ABX_CONNECTION ? reopen(process, err) : SHELL_FAILED;
	for (const char *line; (line = feed_line(&process->log, &len)) != NULL;)
		if (take_event(process, line, len, text, err) < 0)
			return SHELL_FAILED;
	return SHELL_OUTPUT;
}

static la_ssize_t
keep_block(struct archive *, void *out, const void *bytes, size_t len)
{
	buf_add(out, bytes, len);
	return (la_ssize_t)len;
}

static int
pack(struct buf *out, const char *path, struct js_bytes content, struct abx_error *err)
{
	struct archive *tar = xcheck(archive_write_new());
	struct archive_entry *entry = xcheck(archive_entry_new());
	int status = 0;

	archive_entry_set_pathname(entry, path + strspn(path, "/"));
	archive_entry_set_mode(entry, AE_IFREG | 0600);
	archive_entry_set_size(entry, (la_int64_t)content.len);
	if (archive_write_set_format_gnutar(tar) < 0 || archive_write_add_filter_gzip(tar) < 0 ||
	    archive_write_set_options(tar, "compression-level=1") < 0 ||
	    archive_write_set_bytes_in_last_block(tar, 1) < 0 ||
	    archive_write_open(tar, out, NULL, keep_block, NULL) < 0 ||
	    archive_write_header(tar, entry) < ARCHIVE_WARN || archive_write_data(tar, content.data, content.len) < 0 ||
	    archive_write_close(tar) < 0)
		status = error_set(err, ABX_FILE, "cannot pack %s: %s", path, archive_error_string(tar));
	archive_entry_free(entry);
	archive_write_free(tar);
	return status;
}

static int
put(const struct shell *shell, const char *path, struct js_bytes content, struct epp_call *call, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	auto_buf struct buf tar = { 0 };

	if (pack(&tar, path, content, err) < 0)
		return -1;

	auto_free char *session = post(shell,
	    (struct cloud_request){ .path = API_SESSION "/fs/write",
		.headers = CLOUD_PAIRS(CLOUD_PAIR("x-cwd", "/")),
		.bytes = { tar.data, tar.len },
		.content_type = "application/gzip",
		.call = call,
		.repeat = CLOUD_SAFE,
		.reply = &reply },
	    NULL, err);
	return session != NULL ? 0 : -1;
}

/* A command has just found the file, so the session is known. */
static struct cloud_stream *
get(const struct shell *shell, const char *path, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_STR("path", path));
	auto_free char *session = find_session(shell->sandbox_id, false, call, err);
	const struct cloud_request request = {
		.path = API_SESSION "/fs/read", .json = body, .call = call, .repeat = CLOUD_SAFE
	};
	struct cloud_stream *stream = NULL;

	return session != NULL && post_to(session, request, &stream, err) == 0 ? stream : NULL;
}

static int
send_order(struct terminal_link *link, json_object *consumed, json_object *size, struct abx_error *err)
{
	auto_json json_object *order = consumed;
	size_t len;

	js_set(order, JS_REF("cols", js_get(size, "cols")), JS_REF("rows", js_get(size, "rows")));

	const char *text = js_print(order, &len);
	return cloud_websocket_send(link->websocket, CLOUD_WEBSOCKET_TEXT, text, len, err);
}

/* The terminal's server is another host, which gets its own token and never the account's. */
static int
open_terminal(
    struct terminal_link *link, const char *program, json_object *size, struct epp_call *call, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	auto_json json_object *nothing = js_object();
	auto_free char *session = post(link->shell,
	    (struct cloud_request){
		.path = API_SESSION "/interactive", .json = nothing, .call = call, .reply = &reply },
	    NULL, err);
	auto_json json_object *door = session != NULL ? cloud_parse(&api, &reply, err) : NULL;
	const char *given = cloud_text(door, "url");

	if (door == NULL)
		return -1;

	auto_free char *url = has_prefix(given, "ws") ? xformat("http%s", given + strlen("ws")) : xstrdup(given);
	if (cloud_check_url("\"url\"", url, err) < 0)
		return error_recode(err, ABX_PROVIDER, "the answer of Vercel");
	link->websocket = cloud_websocket_open(&(struct cloud){ "Vercel's terminal", .url = url },
	    &(struct cloud_request){
		"GET", "", .query = CLOUD_PAIRS(CLOUD_SECRET("token", cloud_text(door, "token"))), .call = call },
	    NULL, err);
	if (link->websocket == NULL)
		return -1;
	return send_order(link,
	    js_object(JS_STR("type", "start"), JS_STR("command", program ?: "bash"), JS_OWN("args", js_array()),
		JS_OWN("env", js_strings(JS_CHOICES("TERM=" TERMINAL_TYPE)))),
	    size, err);
}

static int
resize_terminal(struct terminal_link *link, json_object *size, struct abx_error *err)
{
	return send_order(link, js_object(JS_STR("type", "resize")), size, err);
}

static const struct shell_driver driver = { start, next, release, true, put, get, false };

int
session_serve(struct epp_call *call, struct abx_error *err)
{
	static const struct terminal_driver terminals = { open_terminal, resize_terminal, .exit_code_key = "code" };
	struct shell shell = { .driver = &driver };
	struct abx_error verdict;

	if (params_id(call, &shell.sandbox_id, err) < 0)
		return -1;
	if (terminal_serve(&shell, &terminals, call, err) == 0)
		return 0;
	if (shell_reached(err))
		return -1;

	auto_json json_object *box = api_fetch(shell.sandbox_id, false, call, &verdict);
	if (box == NULL && verdict.code == ABX_NO_SANDBOX)
		*err = verdict;
	return -1;
}

json_object *
session_read_envs(const char *name, struct epp_call *call, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };
	const struct shell_errand errand = { "set -f; for name in $" SESSION_ENV_NAMES
					     "; do grep -z \"^$name=\" /proc/$$/environ; done; true",
		CLOUD_ARGS(NULL), .call = call, ABX_PROVIDER, &text };

	if (shell_script_run(&(struct shell){ &driver, name }, &errand, err) != 0)
		return NULL;

	json_object *envs = js_object();
	for (char *entry = buf_text(&text), *end = entry + text.len, *value; entry < end;
	     entry = value + strlen(value) + 1) {
		value = entry;

		const char *key = strsep(&value, "=");
		if (value == NULL)
			break;
		js_set(envs, JS_STR(key, value));
	}
	return envs;
}
