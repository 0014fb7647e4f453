/*
 * Daytona streams only the log of a session, which costs two requests and a new connection.  Most jobs are over before
 * that.  So one plain request begins a job, and answers with its output of the first moment.  If there is more, job.sh
 * holds it in its pipes until a session takes it from there.
 */
#include "plugins/daytona/job.h"

#include <inttypes.h>
#include <pthread.h>

#include "epp/embed.h"
#include "plugins/daytona/api.h"
#include "plugins/daytona/toolbox.h"

#define BRIEF_LIMIT_S 900
#define REOPENINGS_MAX 3
#define SMALL_OUTPUT (4 * KIB) /* no reader can be slow to take this */
#define TO_STDOUT '\1'         /* three of either switch the stream */
#define TO_STDERR '\2'

EMBED(job_text, "plugins/daytona/job.min");

struct job {
	const struct cloud *toolbox;
	struct epp_call *call;
	char name[25];      /* its stop word, and its session's name */
	json_object *first; /* the answer that began it, until that is read */
	int64_t holders[2]; /* of its pipes, until the session's log is open */
	bool has_session;
	char *log_id;
	struct cloud_websocket *log;
	enum epp_channel channel;
	size_t taken, to_skip;
	int reopenings;
};

/* The command line for one of job.sh's verbs.  The script is in the environment, where `pkill -f` does not look. */
static char *
script_line(const char *const *verb, const struct shell_job *wish)
{
	auto_json json_object *env = js_copy(wish != NULL ? wish->env : NULL);
	auto_strv struct strv argv = { 0 };

	js_set(env, JS_STR("ABX_JOB", job_text));
	shell_add_words(&argv, CLOUD_ARGS("/bin/sh", "-c", "eval \"$ABX_JOB\"", "abx"));
	shell_add_words(&argv, verb);
	if (wish != NULL)
		shell_add_words(&argv, wish->argv);
	return shell_line(&(struct shell_job){ (const char *const *)argv.items, .env = env });
}

static char *
line_about_holders(const struct job *job, const char *verb)
{
	auto_free char *out = xformat("%" PRId64, job->holders[EPP_OUT]);
	auto_free char *errors = xformat("%" PRId64, job->holders[EPP_ERR]);

	return script_line(CLOUD_ARGS(verb, out, errors), NULL);
}

static bool
is_held(const struct job *job)
{
	return job->holders[EPP_OUT] > 0 || job->holders[EPP_ERR] > 0;
}

/* A request whose answer nobody waits for. */
struct farewell {
	char *url;
	const char *method;
	json_object *body;
};

static void *
send_farewell(void *owned)
{
	auto_free struct farewell *farewell = owned;
	struct cloud target = api;
	struct abx_error ignored;

	target.url = farewell->url;
	cloud_send(&target, &(struct cloud_request){ farewell->method, "", .json = farewell->body }, &ignored);
	js_release(&farewell->body);
	free(farewell->url);
	return NULL;
}

static void
bid_farewell(struct farewell consumed)
{
	struct farewell *farewell = xalloc(sizeof(*farewell));
	pthread_t thread;

	*farewell = consumed;
	if (pthread_create(&thread, NULL, send_farewell, farewell) == 0)
		pthread_detach(thread);
	else
		send_farewell(farewell);
}

/* A job that runs on must find its pipes closed, or it would wait for a reader. */
void
job_release(void *arg)
{
	auto_free struct job *job = arg;
	const char *root = job->toolbox->url;

	cloud_websocket_release(&job->log);
	if (job->has_session)
		bid_farewell(
		    (struct farewell){ xformat("%s/process/session/%s", root, job->name), .method = "DELETE" });
	if (is_held(job)) {
		auto_free char *line = line_about_holders(job, "drop");

		bid_farewell((struct farewell){
		    xformat("%s/process/execute", root), "POST", js_object(JS_STR("command", line)) });
	}
	js_release(&job->first);
	free(job->log_id);
}

/* Only a brief job's request can be cancelled: another's is short, and its answer names the holders. */
void *
job_start(const struct shell *shell, const struct shell_job *wish, struct abx_error *err)
{
	auto_free struct job *job = xalloc(sizeof(*job));

	*job = (struct job){ toolbox_of(shell), .call = wish->call };
	random_name(job->name, sizeof(job->name));

	auto_free char *line = wish->is_brief ? shell_line(wish) : script_line(CLOUD_ARGS("begin", job->name), wish);
	auto_json json_object *body = js_object(JS_STR("command", line), JS_INT("timeout", BRIEF_LIMIT_S));
	const struct cloud_request request = { "POST", "/process/execute", .json = body,
		.call = wish->is_brief ? wish->call : NULL,
		.silence_ms = wish->is_brief ? BRIEF_LIMIT_S * INT64_C(1000) : 0 };
	return (job->first = cloud_json(job->toolbox, &request, err)) != NULL ? take(&job) : NULL;
}

static int
hand_over(struct job *job, struct abx_error *err)
{
	auto_free char *line = line_about_holders(job, "resume"),
		       *quiet = xformat("%s 3>&1 4>&2 >/dev/null 2>&1", line);
	auto_json json_object *session = js_object(JS_STR("sessionId", job->name));
	auto_json json_object *command = js_object(JS_STR("command", quiet), JS_BOOL("runAsync", true));
	const struct cloud_request request = { "POST", "/process/session/{}/exec", CLOUD_ARGS(job->name),
		.json = command };

	job->has_session = true;
	if (cloud_send(job->toolbox, &(struct cloud_request){ "POST", "/process/session", .json = session }, err) < 0)
		return -1;

	auto_json json_object *answer = cloud_json(job->toolbox, &request, err);
	const char *id;
	if (cloud_expect(job->toolbox, answer, err, JS_FIELD("cmdId", &id, .required = true)) < 0)
		return -1;
	job->log_id = xstrdup(id);
	return 0;
}

/* The log always starts from its beginning. */
static int
open_log(struct job *job, struct abx_error *err)
{
	const struct cloud_request request = { "GET", "/process/session/{}/command/{}/logs",
		CLOUD_ARGS(job->name, job->log_id), CLOUD_PAIRS(CLOUD_PAIR("follow", "true")),
		CLOUD_PAIRS(CLOUD_PAIR("X-Daytona-Split-Output", "true")), .call = job->call };

	cloud_websocket_release(&job->log);
	job->to_skip = job->taken;
	return (job->log = cloud_websocket_open(job->toolbox, &request, NULL, err)) != NULL ? 0 : -1;
}

/* The text itself has no such bytes, so one is as good as three, wherever a message ends. */
static void
split_streams(struct job *job, struct js_bytes bytes, struct buf text[2])
{
	for (size_t at = 0; at < bytes.len; at++) {
		size_t len = strcspn(bytes.data + at, (const char[]){ TO_STDOUT, TO_STDERR, '\0' });

		buf_add(&text[job->channel], bytes.data + at, len);
		if ((at += len) < bytes.len)
			job->channel = bytes.data[at] == TO_STDERR ? EPP_ERR : EPP_OUT;
	}
}

static enum shell_event
out_of_reach(struct abx_error *err)
{
	return error_wrap(err, "the command has started, but its output is out of reach");
}

static enum shell_event
read_first(struct job *job, struct buf text[2], struct abx_error *err)
{
	auto_json json_object *first = take(&job->first);
	struct js_bytes output = js_as_bytes(js_get(first, "result"));

	split_streams(job, output, text);
	for (int channel = EPP_OUT; channel <= EPP_ERR; channel++) {
		const char *stop = strstr(buf_text(&text[channel]), job->name);

		if (stop != NULL) {
			job->holders[channel] = strtoll(stop + strlen(job->name), NULL, 10);
			text[channel].len = stop - text[channel].data;
		}
	}
	if (!is_held(job))
		return SHELL_ENDED;
	/* The holders do not wait for ever.  But what has come may be all that is wanted, as after `sleep 99 &`. */
	return output.len <= SMALL_OUTPUT || hand_over(job, err) == 0 ? SHELL_OUTPUT : out_of_reach(err);
}

static enum shell_event
read_log(struct job *job, int64_t deadline_ms, struct buf text[2], struct abx_error *err)
{
	struct cloud_websocket_message message;
	int status = cloud_websocket_receive(job->log, deadline_ms, &message, err);

	if (status < 0) {
		while (err->code == ABX_CONNECTION && job->reopenings++ < REOPENINGS_MAX)
			if (open_log(job, err) == 0)
				return SHELL_OUTPUT;
		return SHELL_FAILED;
	}
	if (status == 0 || message.close_code != 0)
		return status == 0 ? SHELL_LATE : SHELL_ENDED;

	size_t old = min_size(job->to_skip, message.bytes.len), fresh = message.bytes.len - old;
	job->to_skip -= old;
	job->taken += fresh;
	if (fresh > 0)
		job->reopenings = 0;
	split_streams(job, (struct js_bytes){ message.bytes.data + old, fresh }, text);
	return SHELL_OUTPUT;
}

enum shell_event
job_next(void *arg, int64_t deadline_ms, struct buf text[2], struct abx_error *err)
{
	struct job *job = arg;

	if (job->first != NULL)
		return read_first(job, text, err);
	if (is_held(job) && ((job->log_id == NULL && hand_over(job, err) < 0) || open_log(job, err) < 0))
		return out_of_reach(err);
	job->holders[EPP_OUT] = job->holders[EPP_ERR] = 0;
	return read_log(job, deadline_ms, text, err);
}
