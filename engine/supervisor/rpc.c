#include "engine/supervisor/rpc.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "engine/supervisor/process.h"
#include "engine/supervisor/rbtree.h"
#include "engine/supervisor/trace.h"
#include "engine/system/log.h"
#include "epp/redact.h"
#include "epp/text.h"

#define USUAL_LINE_MAX 1000
#define READ_SIZE (64 * KIB)
#define LAST_READS_MAX 32 /* after the exit: more than a pipe holds, yet no grandchild can keep us reading */
#define QUOTED_STDERR_MAX 500
#define QUOTED_LINE_MAX (4 * KIB)
#define NOISE_LINES_MAX 64
#define NOISE_REST_MS 20
#define DOUBT_MS 3000
#define LATE_MS 120000
#define EXIT_GRACE_MS 250
#define SHUTDOWN_MS 2000
#define SIGNAL_STEP_MS 3000

struct call {
	RB_ENTRY(call) entry;
	int64_t id, timeout_ms;
	uint64_t cause;
	const char *method;
	struct rpc_peer *peer;
	struct op *op; /* NULL once cancelled; the deadline still tells whether the peer is alive */
	void (*opened)(json_object *params, void *arg);
	void (*late)(const struct abx_error *err, void *arg);
	struct watch deadline;
};

struct rpc_peer {
	struct process *process;
	pid_t pid;
	struct plugin *plugin;
	json_object *secrets;
	const struct rpc_hooks *hooks;
	void *arg;

	struct evbuffer *unsent;
	struct lines received;
	struct watch writable, readable, rest;

	int64_t last_id;
	uint64_t last_cause;
	RB_HEAD(call_tree, call) calls;
	LIST_HEAD(, rpc_listener) listeners;
	size_t paused_listeners, noise_lines;

	struct watch doubt, ending;
	struct op shutdown;
	const char *ending_reason; /* NULL when the end was asked for */
	const char *error_code;    /* the same */
	bool concurrent, in_doubt, resting, output_ended, terminated, failed;
};

static int
compare_calls(const struct call *a, const struct call *b)
{
	return (a->id > b->id) - (a->id < b->id);
}

RB_FUNCTIONS(call_tree, call, entry, compare_calls)

bool
rpc_held_up(const struct rpc_peer *peer)
{
	return peer->paused_listeners > 0 && RB_EMPTY(&peer->calls) && !peer->in_doubt;
}

static void
update_reading(struct rpc_peer *peer)
{
	watch_set(&peer->readable, !peer->failed && !peer->output_ended && !peer->resting && !rpc_held_up(peer));
}

/* Fill err with "the provider ID <what>" and the end of its stderr. */
static void
describe_fault(struct rpc_peer *peer, enum abx_code code, const char *what, struct abx_error *err)
{
	const struct buf *raw = process_error_tail(peer->process);
	auto_free char *text = redact(peer->secrets, raw->data, raw->len);
	size_t len = strlen(text);

	while (len > 0 && text[len - 1] == ' ')
		text[--len] = '\0';

	const char *tail = text + len - min_size(len, QUOTED_STDERR_MAX);
	while ((*tail & 0xc0) == 0x80)
		tail++;
	error_set(err, code, "the provider %s %s%s%s", peer->plugin->manifest->id, what,
	    len > 0 ? "; its stderr ends: " : "", tail);
}

static void
finish_call(struct call *call, json_object *result, const struct abx_error *err)
{
	struct op *op = call->op;

	RB_REMOVE(call_tree, &call->peer->calls, call);
	watch_stop(&call->deadline);
	free(call);
	if (op != NULL)
		op_finish(op, result, err);
}

void
rpc_abort(struct rpc_peer *peer, enum abx_code code, const char *format, ...)
{
	char what[768];
	struct abx_error err;
	va_list args;

	if (peer->failed)
		return;
	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	describe_fault(peer, code, what, &err);

	peer->failed = true;
	process_signal_group(peer->process, SIGKILL);
	watch_stop(&peer->readable);
	watch_stop(&peer->writable);
	watch_stop(&peer->rest);
	watch_stop(&peer->doubt);
	watch_stop(&peer->ending);
	if (peer->hooks != NULL) {
		peer->error_code = error_kinds[code].code;
		take(&peer->hooks)->lost(&err, peer->arg);
	}
	while (!RB_EMPTY(&peer->calls))
		finish_call(RB_MIN(call_tree, &peer->calls), NULL, &err);
	while (!LIST_EMPTY(&peer->listeners))
		LIST_FIRST(&peer->listeners)->lost(LIST_FIRST(&peer->listeners), &err);
}

/* A closed pipe nearly always means an exit, whose status says more: give that a moment. */
static void
expect_exit(struct rpc_peer *peer, const char *reason)
{
	if (peer->hooks != NULL && peer->ending_reason == NULL) {
		peer->ending_reason = reason;
		timer_start(&peer->ending, EXIT_GRACE_MS);
	}
}

static void
on_ending(void *arg)
{
	struct rpc_peer *peer = arg;

	if (peer->ending_reason != NULL || peer->terminated) {
		rpc_abort(peer, ABX_PROVIDER_DIED, "%s", peer->terminated ? "did not exit" : peer->ending_reason);
		return;
	}
	peer->terminated = true;
	process_signal_group(peer->process, SIGTERM);
	timer_start(&peer->ending, SIGNAL_STEP_MS);
}

static void
on_writable(void *arg)
{
	struct rpc_peer *peer = arg;

	if (evbuffer_get_length(peer->unsent) > 0 && evbuffer_write(peer->unsent, peer->process->input) < 0 &&
	    errno != EAGAIN) {
		evbuffer_drain(peer->unsent, evbuffer_get_length(peer->unsent));
		expect_exit(peer, "closed its stdin");
	}
	watch_set(&peer->writable, evbuffer_get_length(peer->unsent) > 0);
}

/* With left_open, more params follow.  Writing is put off, so that one write carries many. */
static void
queue_message(struct rpc_peer *peer, int64_t id, const char *method, json_object *params, bool left_open)
{
	if (loop_cause != 0) {
		auto_json json_object *message = js_object(JS_OPTIONAL(JS_OWN("id", id > 0 ? js_int(id) : NULL)),
		    JS_STR("method", method), JS_OWN("params", js_copy(params)));

		trace_message(peer->secrets, peer->pid, '>', message);
	}

	auto_buf struct buf line = { 0 };

	buf_reserve(&line, USUAL_LINE_MAX);
	buf_add_text(&line, "{\"jsonrpc\":\"2.0\"");
	if (id > 0) {
		buf_add_text(&line, ",\"id\":");
		buf_add_int(&line, id);
	}
	buf_add_text(&line, ",\"method\":\"");
	buf_add_text(&line, method);
	buf_add_text(&line, params != NULL ? "\",\"params\":" : "\",\"params\":{}");
	if (params != NULL)
		js_write(&line, params);
	buf_add_text(&line, "}\n");
	evbuffer_add(peer->unsent, line.data, line.len - (left_open ? strlen("}}\n") : 0));
	if (!peer->failed && peer->process->input >= 0)
		watch_poke(&peer->writable);
}

static void
notify_about(struct call *call, const char *method, json_object *params)
{
	auto_json json_object *with_id = js_copy(params);

	LOOP_CAUSE(call->cause);
	js_set(with_id, JS_INT("id", call->id));
	queue_message(call->peer, 0, method, with_id, false);
}

static void
on_doubt(void *arg)
{
	struct rpc_peer *peer = arg;

	if (!peer->concurrent && rpc_busy(peer))
		timer_start(&peer->doubt, DOUBT_MS);
	else
		rpc_abort(peer, ABX_PROVIDER_TIMEOUT, "has stopped answering");
}

static void
on_deadline(void *arg)
{
	struct call *call = arg;
	struct rpc_peer *peer = call->peer;
	auto_free char *what = xformat("did not answer %s within %g s", call->method, (double)call->timeout_ms / 1000);
	struct abx_error err;

	notify_about(call, "$/cancel", NULL);
	if (!peer->in_doubt && peer->hooks != NULL) {
		peer->in_doubt = true;
		queue_message(peer, ++peer->last_id, "$/ping", NULL, false);
		timer_start(&peer->doubt, DOUBT_MS);
	}
	describe_fault(peer, ABX_PROVIDER_TIMEOUT, what, &err);
	if (call->op == NULL || call->late == NULL) {
		finish_call(call, NULL, &err);
		return;
	}
	rpc_set_deadline(call->op, LATE_MS);
	take (&call->late)(&err, call->op->arg);
}

static void
abandon_call(struct op *op)
{
	((struct call *)op->finisher)->op = NULL;
}

static int64_t
begin_call(struct rpc_peer *peer, struct op *op, const char *method, int64_t timeout_ms, op_done_fn *done, void *arg)
{
	struct call *call = xalloc(sizeof(*call));

	*call = (struct call){ .id = ++peer->last_id, .cause = loop_cause, .method = method, .peer = peer, .op = op };
	peer->last_cause = loop_cause;
	RB_INSERT(call_tree, &peer->calls, call);
	op_begin(op, done, arg, abandon_call, call);
	timer_init(&call->deadline, on_deadline, call);
	rpc_set_deadline(op, timeout_ms);
	if (peer->paused_listeners > 0)
		update_reading(peer);
	return call->id;
}

void
rpc_call(struct rpc_peer *peer, struct op *op, const char *method, json_object *params, int64_t timeout_ms,
    op_done_fn *done, void *arg)
{
	queue_message(peer, begin_call(peer, op, method, timeout_ms, done, arg), method, params, false);
}

void
rpc_call_with_file(struct rpc_peer *peer, struct op *op, const char *method, json_object *params, const char *key,
    int fd, int64_t timeout_ms, op_done_fn *done, void *arg)
{
	off_t size = lseek(fd, 0, SEEK_END);

	queue_message(peer, begin_call(peer, op, method, timeout_ms, done, arg), method, params, true);
	evbuffer_add_printf(peer->unsent, ",\"%s\":\"", key);
	if (size > 0)
		evbuffer_add_file(peer->unsent, fd, 0, size);
	else
		close(fd);
	evbuffer_add(peer->unsent, "\"}}\n", 4);
}

void
rpc_on_opened(struct op *op, void (*opened)(json_object *params, void *arg))
{
	((struct call *)op->finisher)->opened = opened;
}

void
rpc_on_late(struct op *op, void (*late)(const struct abx_error *err, void *arg))
{
	((struct call *)op->finisher)->late = late;
}

void
rpc_set_deadline(struct op *op, int64_t timeout_ms)
{
	struct call *call = op->finisher;

	call->timeout_ms = timeout_ms;
	if (timeout_ms > 0)
		timer_start(&call->deadline, timeout_ms);
	else
		watch_stop(&call->deadline);
}

void
rpc_notify(struct op *op, const char *method, json_object *params)
{
	notify_about(op->finisher, method, params);
}

static int64_t
id_of(json_object *object)
{
	struct abx_error ignored;
	int64_t id = 0;

	return js_read(object, &ignored, JS_FIELD("id", &id)) < 0 ? 0 : id;
}

static struct call *
find_call(struct rpc_peer *peer, int64_t id)
{
	return RB_FIND(call_tree, &peer->calls, &(struct call){ .id = id });
}

static void
redact_member(struct rpc_peer *peer, json_object *object, const char *key)
{
	const char *text = js_as_string(js_get(object, key));
	auto_free char *clean = text != NULL ? redact(peer->secrets, text, strlen(text)) : NULL;

	if (clean != NULL)
		js_set(object, JS_STR(key, clean));
}

static struct rpc_listener *
find_listener(struct rpc_peer *peer, const char *process_id)
{
	struct rpc_listener *listener;

	LIST_FOREACH (listener, &peer->listeners, entry)
		if (process_id != NULL && listener->process_id != NULL && streq(listener->process_id, process_id))
			break;
	return listener;
}

/* A message that is about no open call and no stream is put down to the latest call. */
static uint64_t
cause_of(struct rpc_peer *peer, json_object *message)
{
	json_object *params = js_get(message, "params");
	const struct call *call = find_call(peer, id_of(js_has(message, "id") ? message : params));
	const struct rpc_listener *listener = find_listener(peer, rpc_process_id(params));

	return call != NULL ? call->cause : listener != NULL ? listener->cause : peer->last_cause;
}

/* These handle one message, and return false if it was of use to nobody. */

static bool
handle_answer(struct rpc_peer *peer, json_object *message)
{
	int64_t id = id_of(message);
	struct call *call = find_call(peer, id);
	json_object *error = js_get(message, "error");
	struct abx_error err;

	if (call != NULL && js_is(error, json_type_object)) {
		redact_member(peer, error, "message");
		redact_member(peer, js_get(error, "data"), "suggestion");
		epp_error_from_json(error, call->method, &err);
		if (err.code == ABX_NO_ROUTE)
			error_set(&err, ABX_UNSUPPORTED, "the provider %s has no method %s", peer->plugin->manifest->id,
			    call->method);
		finish_call(call, NULL, &err);
	} else if (call != NULL) {
		finish_call(call, js_get(message, "result"), NULL);
	}

	if (peer->in_doubt && id > 0 && id <= peer->last_id) {
		peer->in_doubt = false;
		watch_stop(&peer->doubt);
		if (peer->hooks != NULL)
			peer->hooks->recovered(peer->arg);
	}
	return call != NULL;
}

static bool
handle_opened(struct rpc_peer *peer, json_object *params)
{
	struct call *call = find_call(peer, id_of(params));

	if (call == NULL || call->op == NULL || call->opened == NULL)
		return false;
	take (&call->opened)(params, call->op->arg);
	return true;
}

static bool
handle_stream_notice(struct rpc_peer *peer, json_object *message, size_t size)
{
	const char *process_id = rpc_process_id(js_get(message, "params"));
	struct rpc_listener *listener = find_listener(peer, process_id), *next;
	bool wanted = false;

	if (process_id == NULL)
		return false;
	if (listener != NULL) {
		listener->heard(listener, message, size);
		return true;
	}
	LIST_FOREACH_SAFE (listener, &peer->listeners, entry, next) {
		if (listener->process_id == NULL) {
			listener->heard(listener, message, size);
			wanted = true;
		}
	}
	return wanted;
}

static bool
handle_line(struct rpc_peer *peer, const char *line, size_t len)
{
	auto_buf struct buf repaired = { 0 };
	struct abx_error err;

	if (strspn(line, " \t\r") == len)
		return false;
	/* Existing plugins pass a command's raw bytes through, and count on the host to cope. */
	if (!utf8_valid(line, len)) {
		utf8_repair(&repaired, line, len);
		line = repaired.data;
		len = repaired.len;
	}

	auto_json json_object *message = js_parse(line, len, &err);
	LOOP_CAUSE(trace_any() ? cause_of(peer, message) : 0);
	if (loop_cause != 0) {
		auto_json json_object *shown = message != NULL ? js_ref(message) : js_string_len(line, len);

		trace_message(peer->secrets, peer->pid, '<', shown);
	}
	if (message == NULL) {
		auto_free char *quoted = redact(peer->secrets, line, min_size(len, QUOTED_LINE_MAX));

		rpc_abort(peer, ABX_PROTOCOL, "wrote a line that is %s: \"%.120s\"", err.msg, quoted);
		return true;
	}
	if (js_has(message, "id") && (js_has(message, "result") || js_has(message, "error")))
		return handle_answer(peer, message);
	if (streq(js_as_text(js_get(message, "method")), "$/opened"))
		return handle_opened(peer, js_get(message, "params"));
	return handle_stream_notice(peer, message, len);
}

static ssize_t
receive(struct rpc_peer *peer)
{
	ssize_t received = buf_read(&peer->received.pending, peer->process->output, READ_SIZE);
	const char *line;
	size_t len = 0;

	peer->noise_lines = 0;
	while (!peer->failed && (line = lines_next(&peer->received, &len)) != NULL && len <= EPP_LINE_MAX)
		peer->noise_lines += !handle_line(peer, line, len);
	if (len > EPP_LINE_MAX || (!peer->failed && peer->received.pending.len > EPP_LINE_MAX))
		rpc_abort(peer, ABX_PROTOCOL, "wrote a line longer than %zu MiB", EPP_LINE_MAX / MIB);
	return received;
}

static void
on_readable(void *arg)
{
	struct rpc_peer *peer = arg;

	if (receive(peer) == 0 && !peer->failed) {
		peer->output_ended = true;
		expect_exit(peer, "closed its stdout");
	}
	/* A stream of useless messages must cost its sender rather than the loop. */
	peer->resting = !peer->failed && peer->noise_lines > NOISE_LINES_MAX;
	if (peer->resting)
		timer_start(&peer->rest, NOISE_REST_MS);
	update_reading(peer);
}

static void
on_exit_of_process(const char *how, void *arg)
{
	struct rpc_peer *peer = arg;

	for (int reads = 0; reads < LAST_READS_MAX && !peer->failed && receive(peer) > 0; reads++)
		continue;
	rpc_abort(peer, ABX_PROVIDER_DIED, "%s", how);
	log_event(peer->error_code != NULL ? LOG_ERR : LOG_NOTICE, "provider_exit",
	    LOG_TEXT("provider", peer->plugin->manifest->id), LOG_NUMBER("pid", peer->pid), LOG_TEXT("how", how),
	    LOG_TEXT("error", peer->error_code));

	evbuffer_free(peer->unsent);
	buf_release(&peer->received.pending);
	js_release(&peer->secrets);
	plugin_release(&peer->plugin);
	free(peer);
}

struct rpc_peer *
rpc_open(struct plugin *plugin, json_object *environment, json_object *secrets, const struct rpc_hooks *hooks,
    void *arg, struct abx_error *err)
{
	auto_free struct rpc_peer *peer = xalloc(sizeof(*peer));

	if ((peer->process = process_start(plugin, environment, on_exit_of_process, peer, err)) == NULL)
		return NULL;
	peer->pid = peer->process->pid;
	peer->plugin = plugin_ref(plugin);
	peer->secrets = js_ref(secrets);
	peer->hooks = hooks;
	peer->arg = arg;
	peer->unsent = xcheck(evbuffer_new());
	evbuffer_set_flags(peer->unsent, EVBUFFER_FLAG_DRAINS_TO_FD);
	watch_init(&peer->writable, peer->process->input, EV_WRITE, on_writable, peer);
	watch_init(&peer->readable, peer->process->output, EV_READ, on_readable, peer);
	timer_init(&peer->rest, on_readable, peer);
	timer_init(&peer->doubt, on_doubt, peer);
	timer_init(&peer->ending, on_ending, peer);
	update_reading(peer);
	return take(&peer);
}

static void
close_input(json_object *, const struct abx_error *, void *arg)
{
	struct rpc_peer *peer = arg;

	if (peer->failed)
		return;
	watch_stop(&peer->writable);
	close_at(&peer->process->input);
	timer_start(&peer->ending, SIGNAL_STEP_MS);
}

void
rpc_close(struct rpc_peer *peer)
{
	peer->hooks = NULL;
	rpc_call(peer, &peer->shutdown, "shutdown", NULL, SHUTDOWN_MS, close_input, peer);
}

void
rpc_set_concurrent(struct rpc_peer *peer)
{
	peer->concurrent = true;
}

bool
rpc_in_doubt(const struct rpc_peer *peer)
{
	return peer->in_doubt;
}

bool
rpc_busy(const struct rpc_peer *peer)
{
	return !RB_EMPTY(&peer->calls) || !LIST_EMPTY(&peer->listeners);
}

size_t
rpc_open_calls(struct rpc_peer *peer)
{
	const struct rpc_listener *listener;
	struct call *call;
	size_t count = 0;

	RB_FOREACH (call, call_tree, &peer->calls)
		count++;
	LIST_FOREACH (listener, &peer->listeners, entry)
		count++;
	return count;
}

pid_t
rpc_pid(const struct rpc_peer *peer)
{
	return peer->pid;
}

void
rpc_join(struct rpc_peer *peer, struct rpc_listener *listener)
{
	listener->peer = peer;
	listener->cause = loop_cause;
	LIST_INSERT_HEAD(&peer->listeners, listener, entry);
}

void
rpc_leave(struct rpc_listener *listener)
{
	rpc_pause(listener, false);
	LIST_REMOVE(listener, entry);
}

void
rpc_pause(struct rpc_listener *listener, bool paused)
{
	listener->peer->paused_listeners += paused - listener->paused;
	listener->paused = paused;
	update_reading(listener->peer);
}

const char *
rpc_process_id(json_object *object)
{
	json_object *id = js_get(object, "process_id");
	const char *text = js_is(id, json_type_string) || js_is(id, json_type_int) ? js_as_text(id) : "";

	return text[strspn(text, " \t\r\n")] != '\0' ? text : NULL;
}

bool
rpc_outcome_unknown(const struct abx_error *err)
{
	return err->code == ABX_PROTOCOL || err->code == ABX_PROVIDER_DIED || err->code == ABX_PROVIDER_TIMEOUT ||
	    err->code == ABX_NETWORK || err->code == ABX_CONNECTION;
}

bool
rpc_found_no_sandbox(const struct abx_error *err)
{
	return err != NULL && (err->code == ABX_NO_SANDBOX || err->code == ABX_NO_RESOURCE);
}

int
rpc_blame(struct abx_error *fault)
{
	return error_recode(fault, ABX_PROTOCOL, "the provider's answer");
}
