#include "cli/job.h"

#include <inttypes.h>
#include <signal.h>

#include "cli/http.h"
#include "cli/output.h"
#include "cli/sse.h"
#include "engine/api/argv.h"
#include "epp/base64.h"

#define KEPT_MAX (8 * MIB)
#define LAST_ERRORS_MAX (4 * KIB)
#define REATTACH_FOR_MS 10000
#define REATTACH_PAUSE_MS 50
#define CAUGHT_UP_MS 250
#define EXIT_SIGPIPE (128 + SIGPIPE)

static const char *const stream_names[] = { "stdout", "stderr", NULL };

char *
job_route(const char *pid, const char *rest)
{
	auto_free char *escaped = http_escape(pid);

	return xformat("/processes/%s%s", escaped, rest);
}

int
job_prepare(struct job *job, struct invocation *inv, int64_t default_timeout_s, struct abx_error *err)
{
	char **words = inv->command_words.items;
	bool is_script = words[1] == NULL && strchr(words[0], '\n') != NULL; /* its lines must not become one command */
	auto_json json_object *argv =
	    words[1] == NULL ? argv_from_line(words[0], is_script, err) : js_strings((const char *const *)words);

	if (argv == NULL || !is_set(words[0])) {
		error_set(err, ABX_BAD_VALUE, "the command %s",
		    argv == NULL ? "has an unclosed quote or ends in a backslash" : "is empty");
		return invocation_misuse(inv, err);
	}
	job->request = js_object(JS_STR("cmd", words[0]), JS_BOOL("shell", is_script), JS_STR("encoding", "base64"),
	    JS_INT("timeout", flag_int(inv, "timeout", default_timeout_s)),
	    JS_OPTIONAL(JS_REF("env", flag_value(inv, "env"))), JS_OPTIONAL(JS_REF("cwd", flag_value(inv, "cwd"))),
	    JS_OPTIONAL(JS_REF("user", flag_value(inv, "user"))));
	/* Without args, the engine reads cmd as a command line, by the same rules. */
	if (words[1] != NULL)
		js_set(job->request, JS_OWN("args", js_strings((const char *const *)words + 1)));
	job->forwards_stdin = !flag_given(inv, "no-stdin");
	return 0;
}

void
job_release(struct job *job)
{
	js_release(&job->request);
	js_release(&job->pid);
	free(job->route);
	free(job->last_event_id);
	buf_release(&job->kept[0]);
	buf_release(&job->kept[1]);
	buf_release(&job->last_errors);
}

static void
keep_last_errors(struct buf *kept, struct buf *bytes)
{
	size_t len = min_size(bytes->len, LAST_ERRORS_MAX);

	buf_add(kept, buf_text(bytes) + bytes->len - len, len);
	buf_drop_front(kept, kept->len - min_size(kept->len, LAST_ERRORS_MAX));
}

static int
deliver(struct job *job, int stream, struct js_bytes base64, struct buf *bytes, struct abx_error *err)
{
	bytes->len = 0;
	if (!base64_parse(bytes, base64.data, base64.len))
		return error_set(err, ABX_INTERNAL, "the engine sent output that is not base64");
	if (stream == 1)
		keep_last_errors(&job->last_errors, bytes);
	if (job->sink != NULL) {
		job->sink(stream, buf_text(bytes), bytes->len, job->sink_arg);
		return 0;
	}
	if (job->collects) {
		size_t room = KEPT_MAX - job->kept[stream].len;

		buf_add(&job->kept[stream], bytes->data, min_size(bytes->len, room));
		job->truncated |= bytes->len > room;
		return 0;
	}
	if (interruptible_write(STDOUT_FILENO + stream, bytes->data, bytes->len) == 0)
		return 0;
	job->reader_left = errno == EPIPE;
	error_errno(err, ABX_FILE, "cannot write to %s", stream_names[stream]);
	return error_suggest(err, "Check where abx's output is redirected to.");
}

static int
note_exit(struct job *job, json_object *record, struct abx_error *err)
{
	if (js_read(record, err, JS_FIELD("exit_code", &job->exit_code, .required = true)) < 0)
		return error_recode(err, ABX_INTERNAL, "the engine's answer");
	job->ended = true;
	job->ended_ms = monotonic_ms();
	return 0;
}

static int
note_pid(struct job *job, json_object *pid, struct abx_error *err)
{
	job->pid = js_ref(pid);
	job->route = job_route(js_as_text(pid), "");
	return job->forwards_stdin ? feeder_start(&job->feeder, job->connection, job->route, err) : 0;
}

static int
handle_event(struct job *job, json_object *event, struct js_bytes base64, struct buf *decoded, struct abx_error *err)
{
	struct js_bytes data = { "", 0 };
	int64_t lost[2] = { 0 };
	const char *type = "";

	if (js_read(event, err, JS_FIELD("type", &type), JS_FIELD("data", &data), JS_FIELD("stdout_bytes", &lost[0]),
		JS_FIELD("stderr_bytes", &lost[1])) < 0)
		return error_recode(err, ABX_INTERNAL, "an event from the engine");
	if (job->pid == NULL && js_get(event, "pid") != NULL && note_pid(job, js_get(event, "pid"), err) < 0)
		return -1;
	if (js_is_bool(js_get(event, "truncated"), true)) {
		job->gap = job->truncated = true;
		output_notice("the provider has cut the output short");
	}
	if (streq(type, "exit"))
		return note_exit(job, event, err);
	if (streq(type, "gap")) {
		job->gap = job->truncated = true;
		output_notice("output is missing here: %" PRId64 " bytes of stdout and %" PRId64
			      " of stderr were not kept",
		    lost[0], lost[1]);
	}

	int stream = list_index(stream_names, type);
	return stream < 0 ? 0 : deliver(job, stream, base64.len > 0 ? base64 : data, decoded, err);
}

/* Handle events until the command's end, or only until it has a pid. */
static int
follow(struct job *job, const struct http_request *request, bool until_pid, struct abx_error *err)
{
	auto_sse struct sse sse = { .exchange = exchange_start(job->connection, request, err), .has_base64 = true };
	auto_buf struct buf decoded = { 0 };

	if (sse.exchange == NULL)
		return -1;
	if (job->quits_when_idle)
		exchange_limit_wait(sse.exchange, CAUGHT_UP_MS);
	while (!job->ended && !(until_pid && job->pid != NULL)) {
		auto_json json_object *event = NULL;
		int found = sse_next(&sse, &event, err);

		if (found == 0)
			return job->quits_when_idle ? 0
						    : error_set(err, ABX_CONNECTION, "the command's output broke off");
		if (found < 0 || handle_event(job, event, sse.base64, &decoded, err) < 0)
			return -1;
		if (sse.id.len > 0) {
			free(job->last_event_id);
			job->last_event_id = buf_take(&sse.id);
			job->event_count++;
		}
	}
	return job->ended ? sse_finish(&sse) : 0;
}

static int
attach(struct job *job, struct abx_error *err)
{
	auto_free char *route = xformat("%s/stream", job->route);
	const struct http_request request = { "GET", route, .query = "encoding=base64",
		.last_event_id = job->last_event_id };

	return follow(job, &request, false, err);
}

bool
job_can_reattach(const struct connection *connection, const struct abx_error *err)
{
	return (err->code == ABX_CONNECTION || err->code == ABX_PROVIDER_DIED || err->code == ABX_PROTOCOL) &&
	    connection_has(connection, EPP_PROCESS_ATTACH);
}

/* The command outlives its provider and the engine, so pick its output up where it broke off. */
static int
reattach(struct job *job, struct abx_error *err)
{
	int64_t deadline = 0;

	for (unsigned seen = ~job->event_count;
	     job->route != NULL && job_can_reattach(job->connection, err) && !interrupt_wait(REATTACH_PAUSE_MS);) {
		/* An attempt that got through earns the next break a wait of its own. */
		if (seen != job->event_count)
			deadline = monotonic_ms() + REATTACH_FOR_MS;
		else if (monotonic_ms() > deadline)
			break;
		seen = job->event_count;
		if (attach(job, err) == 0)
			return 0;
	}
	return -1;
}

static int
start_stream(struct job *job, bool until_pid, struct abx_error *err)
{
	const struct http_request request = { "POST", "/commands/stream", .body = job->request,
		.grace_ms = GRACE_START_MS };

	return follow(job, &request, until_pid, err);
}

int
job_run(struct job *job, struct abx_error *err)
{
	struct abx_error input_fault;
	int status;

	job->forwards_stdin = job->forwards_stdin && feeder_wanted(job->connection);
	if (job->forwards_stdin)
		js_set(job->request, JS_BOOL("stdin", true));
	job->started_ms = monotonic_ms();
	if ((status = start_stream(job, false, err)) < 0)
		status = reattach(job, err);
	if (feeder_stop(&job->feeder, &input_fault) < 0 && status == 0) {
		*err = input_fault;
		return -1;
	}
	if (status < 0)
		return job->reader_left ? EXIT_SIGPIPE : -1;
	/* Lost output must not pass for success. */
	return job->exit_code == 0 && job->gap ? 1 : job_exit_status(job->exit_code);
}

int
job_exit_status(int64_t exit_code)
{
	return (exit_code & 0xff) == 0 && exit_code != 0 ? 1 : (int)(exit_code & 0xff);
}

int
job_detach(struct job *job, struct abx_error *err)
{
	if (!connection_has(job->connection, EPP_EXEC_STREAM))
		return error_set(err, ABX_UNSUPPORTED, "the provider %s lacks exec.stream, which --background needs",
		    job->connection->provider);
	job->forwards_stdin = false;
	job->collects = true;
	if (start_stream(job, true, err) < 0)
		return -1;
	return job->pid != NULL ? 0 : error_set(err, ABX_PROTOCOL, "the provider ran the command but gave no pid");
}

int
job_replay(struct job *job, const char *pid, struct abx_error *err)
{
	job->pid = js_string(pid);
	job->route = job_route(pid, "");
	if (attach(job, err) == 0 || reattach(job, err) == 0)
		return 0;
	return job->reader_left ? EXIT_SIGPIPE : -1;
}

int
job_kill(struct job *job)
{
	struct abx_error err;

	if (job->route == NULL || job->ended || http_clean_up(job->connection, job->route, &err) == 0 ||
	    err.code == ABX_NO_SANDBOX || err.code == ABX_NO_RESOURCE)
		return 0;
	output_notice("process %s may still be running: %s", js_as_text(job->pid), err.msg);
	return -1;
}

/* Left to itself, json-c prints 0.003 with 17 digits. */
static json_object *
seconds(int64_t ms)
{
	auto_free char *text = xformat("%.3f", (double)ms / 1000);

	return xcheck(json_object_new_double_s((double)ms / 1000, text));
}

json_object *
job_result(struct job *job)
{
	json_object *result = js_object();

	for (int i = 0; job->collects && stream_names[i] != NULL; i++)
		js_set(result, JS_OWN(stream_names[i], js_string_len(buf_text(&job->kept[i]), job->kept[i].len)));
	if (job->ended)
		js_set(result, JS_INT("exit_code", job->exit_code));
	if (job->ended && job->collects && job->started_ms != 0)
		js_set(result, JS_OWN("execution_time", seconds(job->ended_ms - job->started_ms)));
	if (job->collects)
		js_set(result, JS_BOOL("truncated", job->truncated));
	return result;
}
