#include "plugins/daytona/toolbox.h"

#include <pthread.h>

#include "epp/text.h"
#include "plugins/cloud/absence.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/message.h"
#include "plugins/cloud/params.h"
#include "plugins/daytona/api.h"

#define BRIEF_LIMIT_S 900
#define REOPENINGS_MAX 3
#define TO_STDOUT '\1' /* three of either switch the stream */
#define TO_STDERR '\2'

struct toolbox {
	struct shell shell;
	struct cloud cloud;
};

/* A brief job has its whole answer.  Any other has a session of its own, whose log is followed. */
struct process {
	const struct cloud *toolbox;
	struct epp_call *call;
	json_object *answer;
	char session[25];
	struct cloud_websocket *log;
	enum epp_channel channel;
	size_t taken, to_skip;
	int reopenings;
};

static const struct cloud *
cloud_of(const struct shell *shell)
{
	return &container_of(shell, struct toolbox, shell)->cloud;
}

static void *
delete_at(void *owned_url)
{
	auto_free char *url = owned_url;
	struct cloud target = api;
	struct abx_error ignored;

	target.url = url;
	cloud_send(&target, &(struct cloud_request){ "DELETE", .path = "" }, &ignored);
	return NULL;
}

/* The daemon is slow to end a session, and nobody need wait for that. */
static void
delete_session(const struct process *process)
{
	char *url = xformat("%s/process/session/%s", process->toolbox->url, process->session);
	pthread_t thread;

	if (pthread_create(&thread, NULL, delete_at, url) == 0)
		pthread_detach(thread);
	else
		delete_at(url);
}

static void
release(void *arg)
{
	struct process *process = arg;

	cloud_websocket_release(&process->log);
	if (is_set(process->session))
		delete_session(process);
	js_release(&process->answer);
	free(process);
}

static int
run_briefly(struct process *process, const char *line, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_STR("command", line), JS_INT("timeout", BRIEF_LIMIT_S));
	const struct cloud_request request = { "POST", "/process/execute", .json = body, .call = process->call,
		.silence_ms = BRIEF_LIMIT_S * INT64_C(1000) };

	return (process->answer = cloud_json(process->toolbox, &request, err)) != NULL ? 0 : -1;
}

/* The log always starts from its beginning. */
static int
open_log(struct process *process, struct abx_error *err)
{
	const struct cloud_request request = { "GET", "/process/session/{}/command/{}/logs",
		CLOUD_ARGS(process->session, js_as_text(js_get(process->answer, "cmdId"))),
		CLOUD_PAIRS(CLOUD_PAIR("follow", "true")), CLOUD_PAIRS(CLOUD_PAIR("X-Daytona-Split-Output", "true")),
		.call = process->call };

	cloud_websocket_release(&process->log);
	process->to_skip = process->taken;
	return (process->log = cloud_websocket_open(process->toolbox, &request, NULL, err)) != NULL ? 0 : -1;
}

/* Deleting a session kills its group and its descendants.  The second setsid forks, so the job is neither. */
static int
run_in_session(struct process *process, const char *line, struct abx_error *err)
{
	auto_free char *detached = xformat("setsid setsid %s", line);

	random_name(process->session, sizeof(process->session));

	auto_json json_object *session = js_object(JS_STR("sessionId", process->session));
	auto_json json_object *command = js_object(JS_STR("command", detached), JS_BOOL("runAsync", true));
	if (cloud_send(process->toolbox, &(struct cloud_request){ "POST", "/process/session", .json = session }, err) <
	    0)
		return -1;
	process->answer = cloud_json(process->toolbox,
	    &(struct cloud_request){
		"POST", "/process/session/{}/exec", CLOUD_ARGS(process->session), .json = command },
	    err);
	if (process->answer == NULL)
		return -1;
	return open_log(process, err) == 0 ? 0
					   : error_wrap(err, "the command has started, but its output is out of reach");
}

static void *
start(const struct shell *shell, const struct shell_job *job, struct abx_error *err)
{
	struct process *process = xalloc(sizeof(*process));
	auto_free char *line = shell_line(job);

	*process = (struct process){ cloud_of(shell), .call = job->call };
	if ((job->is_brief ? run_briefly(process, line, err) : run_in_session(process, line, err)) == 0)
		return process;
	release(process);
	return NULL;
}

/* The text itself has no such bytes, so one is as good as three, wherever a message ends. */
static void
split_streams(struct process *process, struct js_bytes bytes, struct buf text[2])
{
	size_t at = min_size(process->to_skip, bytes.len);

	process->to_skip -= at;
	process->taken += bytes.len - at;
	for (; at < bytes.len; at++) {
		size_t len = strcspn(bytes.data + at, (const char[]){ TO_STDOUT, TO_STDERR, '\0' });

		buf_add(&text[process->channel], bytes.data + at, len);
		if ((at += len) < bytes.len)
			process->channel = bytes.data[at] == TO_STDERR ? EPP_ERR : EPP_OUT;
	}
}

static enum shell_event
next(void *arg, int64_t deadline_ms, struct buf text[2], struct abx_error *err)
{
	struct process *process = arg;
	struct cloud_websocket_message message;

	if (process->log == NULL) {
		buf_add_text(&text[EPP_OUT], js_as_string(js_get(process->answer, "result")) ?: "");
		return SHELL_ENDED;
	}

	int status = cloud_websocket_receive(process->log, deadline_ms, &message, err);
	if (status < 0) {
		while (err->code == ABX_CONNECTION && process->reopenings++ < REOPENINGS_MAX)
			if (open_log(process, err) == 0)
				return SHELL_OUTPUT;
		return SHELL_FAILED;
	}
	if (status == 0 || message.close_code != 0)
		return status == 0 ? SHELL_LATE : SHELL_ENDED;
	if (message.bytes.len > process->to_skip)
		process->reopenings = 0;
	split_streams(process, message.bytes, text);
	return SHELL_OUTPUT;
}

static int
put(const struct shell *shell, const char *path, struct js_bytes content, struct epp_call *call, struct abx_error *err)
{
	return cloud_send(cloud_of(shell),
	    &(struct cloud_request){ "POST", "/files/upload-v2", .query = CLOUD_PAIRS(CLOUD_PAIR("path", path)),
		.bytes = content, .call = call, .repeat = CLOUD_SAFE },
	    err);
}

static struct cloud_stream *
get(const struct shell *shell, const char *path, struct epp_call *call, struct abx_error *err)
{
	return cloud_open(cloud_of(shell),
	    &(struct cloud_request){
		"GET", "/files/download", .query = CLOUD_PAIRS(CLOUD_PAIR("path", path)), .call = call },
	    err);
}

/* Daytona always starts its own shell, so another is typed into that. */
static int
open_terminal(
    struct terminal_link *link, const char *program, json_object *size, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *body = js_copy(size);
	auto_buf struct buf keys = { 0 };

	js_set(body, JS_STR("id", link->name), JS_BOOL("lazyStart", true),
	    JS_OWN("envs", js_object(JS_STR("TERM", TERMINAL_TYPE))));
	if (cloud_send(cloud_of(link->shell), &(struct cloud_request){ "POST", "/process/pty", .json = body }, err) < 0)
		return -1;
	link->websocket = cloud_websocket_open(cloud_of(link->shell),
	    &(struct cloud_request){ "GET", "/process/pty/{}/connect", CLOUD_ARGS(link->name), .call = call }, NULL,
	    err);
	if (link->websocket == NULL || program == NULL)
		return link->websocket != NULL ? 0 : -1;
	buf_add_text(&keys, " exec");
	text_add_shell_word(&keys, program);
	buf_add_text(&keys, " || exit\n");
	return cloud_websocket_send(link->websocket, CLOUD_WEBSOCKET_BINARY, keys.data, keys.len, err);
}

static int
resize_terminal(struct terminal_link *link, json_object *size, struct abx_error *err)
{
	return cloud_send(cloud_of(link->shell),
	    &(struct cloud_request){
		"POST", "/process/pty/{}/resize", CLOUD_ARGS(link->name), .json = size, .repeat = CLOUD_SAFE },
	    err);
}

static void
end_terminal(struct terminal_link *link)
{
	struct abx_error ignored;

	cloud_send(cloud_of(link->shell),
	    &(struct cloud_request){ "DELETE", "/process/pty/{}", .args = CLOUD_ARGS(link->name) }, &ignored);
}

static char *
find_url(const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox = memo_get(id) ?: api_fetch(id, call, err);
	const char *proxy = cloud_text(sandbox, "toolboxProxyUrl");
	struct buf url = { 0 };

	if (sandbox == NULL)
		return NULL;
	if (cloud_check_url("\"toolboxProxyUrl\"", proxy, err) < 0) {
		error_recode(err, ABX_PROVIDER, "the answer of Daytona");
		return NULL;
	}
	buf_printf(&url, "%s%s", proxy, proxy[strlen(proxy) - 1] == '/' ? "" : "/");
	cloud_escape(&url, id);
	return buf_take(&url);
}

/* The proxy's failures do not say whether the sandbox is gone or asleep. */
static void
find_cause(const char *id, struct epp_call *call, struct abx_error *err)
{
	struct abx_error verdict;
	auto_json json_object *sandbox = api_fetch(id, call, &verdict);

	if (sandbox == NULL && verdict.code == ABX_NO_SANDBOX)
		*err = verdict;
	else if (sandbox != NULL && streq(api_status_of(sandbox), "paused"))
		absence_paused(id, err);
}

int
toolbox_serve(struct epp_call *call, struct abx_error *err)
{
	static const struct shell_driver driver = { start, next, release, true, put, get, .never_lingers = true };
	static const struct terminal_driver terminals = { open_terminal, resize_terminal, "exitCode",
		.end = end_terminal };
	auto_free char *url = NULL;
	const char *id;

	if (params_id(call, &id, err) < 0 || (url = find_url(id, call, err)) == NULL)
		return -1;

	struct toolbox toolbox = { { &driver, id }, api };
	toolbox.cloud.url = url;
	if (terminal_serve(&toolbox.shell, &terminals, call, err) == 0)
		return 0;
	if (!shell_reached(err))
		find_cause(id, call, err);
	return -1;
}
