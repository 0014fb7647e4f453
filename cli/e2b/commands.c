#include "cli/e2b/commands.h"

#include "cli/e2b/events.h"
#include "cli/job.h"
#include "cli/sse.h"
#include "epp/base64.h"

#define REATTACH_PAUSE_MS 50
#define REATTACH_FOR_MS 10000

struct follower {
	struct call *call;
	json_object *note;
	commands_greet_fn *greet; /* until the reply is open */
	struct buf greeting, last_event;
	bool ended;
	int64_t patient_until_ms; /* 0 while the stream is well */
};

#define auto_follower __attribute__((cleanup(follower_release)))

static void
follower_release(struct follower *follower)
{
	js_release(&follower->note);
	buf_release(&follower->greeting);
	buf_release(&follower->last_event);
}

static int
tell_of_loss(struct call *call, struct abx_error *err)
{
	static const char notice[] = "abx: some of the output is missing here: the sandbox did not keep it\n";

	return events_bytes(call, EVENTS_STDERR, notice, strlen(notice), err);
}

static enum events_channel
channel_of(json_object *note, const char *type)
{
	if (js_has(note, "tty"))
		return EVENTS_PTY;
	return streq(type, "stderr") ? EVENTS_STDERR : EVENTS_STDOUT;
}

static int
take_greeting(struct follower *follower, json_object *event, bool has_ended, struct abx_error *err)
{
	struct js_bytes data = js_as_bytes(js_get(event, "data"));

	base64_parse(&follower->greeting, data.data, data.len);
	if (has_ended)
		launched_remove(follower->call->memo, follower->note);
	return follower->greet(follower->call, follower->note, &follower->greeting, has_ended, err);
}

static int
pass_on(struct follower *follower, json_object *event, struct abx_error *err)
{
	struct call *call = follower->call;
	const char *type = js_as_text(js_get(event, "type"));

	if (follower->note == NULL)
		follower->note = launched_add(call, js_get(event, "pid"));
	if (!call->streaming && follower->greet != NULL)
		return take_greeting(follower, event, streq(type, "exit"), err);
	if (!call->streaming && events_start(call, launched_pid(follower->note), err) < 0)
		return -1;
	if ((streq(type, "gap") || js_has(event, "truncated")) && tell_of_loss(call, err) < 0)
		return -1;
	if (!streq(type, "exit"))
		return events_base64(call, channel_of(follower->note, type), js_as_bytes(js_get(event, "data")), err);
	follower->ended = true;
	launched_remove(call->memo, follower->note);
	return events_end(call, (int64_t)js_as_number(js_get(event, "exit_code")), err);
}

static int
follow(struct follower *follower, const struct http_request *request, struct abx_error *err)
{
	auto_sse struct sse sse = { .exchange = exchange_start(follower->call->engine, request, err) };

	while (sse.exchange != NULL) {
		auto_json json_object *event = NULL;
		int found = sse_next(&sse, &event, err);

		if (found <= 0 && follower->ended)
			return sse_finish(&sse);
		if (found == 0)
			return error_set(err, ABX_CONNECTION, "the command's output broke off");
		if (found < 0 || pass_on(follower, event, err) < 0)
			break;
		follower->patient_until_ms = 0;
		follower->last_event.len = 0;
		buf_add_text(&follower->last_event, buf_text(&sse.id));
		js_set(follower->note, JS_STR("last_event", buf_text(&sse.id)));
	}
	return -1;
}

static int
attach(struct follower *follower, struct abx_error *err)
{
	auto_free char *route = launched_route(follower->note, "/stream");
	const struct http_request request = { "GET", route, .query = "encoding=base64",
		.last_event_id = follower->last_event.len > 0 ? buf_text(&follower->last_event) : NULL };

	return follow(follower, &request, err);
}

/* After a failure.  The command outlives its provider and the engine, so its output can be picked up again. */
static int
recover(struct follower *follower, struct abx_error *err)
{
	while (follower->note != NULL && job_can_reattach(follower->call->engine, err)) {
		if (follower->patient_until_ms == 0)
			follower->patient_until_ms = monotonic_ms() + REATTACH_FOR_MS;
		if (monotonic_ms() > follower->patient_until_ms || call_wait(REATTACH_PAUSE_MS, err) < 0)
			break;
		if (attach(follower, err) == 0)
			return 0;
	}
	if (follower->note != NULL && err->code == ABX_COMMAND_TIMEOUT)
		launched_remove(follower->call->memo, follower->note);
	return -1;
}

int
commands_start(struct call *call, const struct launch *launch, commands_greet_fn *greet, struct abx_error *err)
{
	auto_follower struct follower follower = { .call = call, .greet = greet };
	bool keeps_stdin = true;

	if (js_read(call->body, err, JS_FIELD("stdin", &keeps_stdin)) < 0)
		return -1;

	auto_json json_object *body = js_object(JS_STR("cmd", launch->cmd),
	    JS_OWN("args", js_ref(launch->args) ?: js_array()), JS_REF("env", launch->envs), JS_STR("cwd", launch->cwd),
	    JS_STR("user", call->user), JS_BOOL("stdin", keeps_stdin || greet != NULL),
	    JS_INT("timeout", (call->timeout_ms + 999) / 1000), JS_STR("encoding", "base64"));
	if (follow(&follower, &(struct http_request){ "POST", "/commands/stream", .body = body }, err) == 0)
		return 0;
	return recover(&follower, err);
}

int
commands_connect(struct call *call, json_object *note, struct abx_error *err)
{
	auto_follower struct follower follower = { .call = call, .note = js_ref(note) };

	buf_add_text(&follower.last_event, js_as_string(js_get(note, "last_event")) ?: "");
	return attach(&follower, err) == 0 ? 0 : recover(&follower, err);
}
