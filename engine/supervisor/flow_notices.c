/* Streams of plain EPP/1: an answer that names a process_id, and notifications before and after it. */
#include <signal.h>

#include "engine/supervisor/flow.h"
#include "epp/base64.h"

#define EARLY_MAX (64 * MIB)

struct noticed {
	struct flow *flow; /* NULL once it has ended */
	struct rpc_listener listener;
	struct op call;
	char *process_id;
	json_object *kill_params; /* NULL if the provider cannot signal */
	json_object *early;       /* the notifications that came before the answer, of whichever process */
	size_t early_size;
	struct watch silence;
	int64_t patience_ms;
	bool replaying;
};

static void
release(struct noticed *noticed)
{
	if (noticed->flow != NULL || noticed->replaying)
		return;
	js_release(&noticed->early);
	js_release(&noticed->kill_params);
	free(noticed->process_id);
	free(noticed);
}

static void
cancel(struct op *op)
{
	struct noticed *noticed = op->finisher;

	op_cancel(&noticed->call);
	rpc_leave(&noticed->listener);
	watch_stop(&noticed->silence);
	noticed->flow = NULL;
	release(noticed);
}

static void
finish(struct noticed *noticed, json_object *result, const struct abx_error *err)
{
	struct op *op = &noticed->flow->op;

	cancel(op);
	op_finish(op, result, err);
}

static void
restart_clock(struct noticed *noticed)
{
	if (noticed->patience_ms > 0)
		timer_start(&noticed->silence, noticed->patience_ms);
}

static void
on_silence(void *arg)
{
	struct noticed *noticed = arg;
	struct abx_error err;

	if (rpc_held_up(noticed->listener.peer)) {
		restart_clock(noticed);
		return;
	}
	/* The provider should have enforced the timeout.  Nobody waits to hear how this goes. */
	if (noticed->kill_params != NULL)
		rpc_call(noticed->listener.peer, &noticed->call, "process.signal", noticed->kill_params,
		    noticed->patience_ms, NULL, NULL);
	error_set(&err, ABX_COMMAND_TIMEOUT, "the command did not end within its timeout");
	finish(noticed, NULL, &err);
}

static int
read_output(json_object *params, bool is_terminal, struct buf *decoded, struct js_bytes *data, struct abx_error *err)
{
	if (js_read(params, err, JS_FIELD(is_terminal ? "data_b64" : "data", data)) < 0)
		return -1;
	if (!is_terminal)
		return 0;
	if (!base64_parse(decoded, data->data, data->len))
		return error_set(err, ABX_BAD_VALUE, "\"data_b64\" is not base64");
	*data = (struct js_bytes){ buf_text(decoded), decoded->len };
	return 0;
}

static void
handle(struct noticed *noticed, json_object *message)
{
	const char *method = js_as_text(js_get(message, "method"));
	json_object *params = js_get(message, "params");
	struct flow *flow = noticed->flow;
	auto_buf struct buf decoded = { 0 };
	struct js_bytes data = { "", 0 };
	struct abx_error err;

	restart_clock(noticed);
	if (streq(method, "exec.exit") || streq(method, "pty.exit")) {
		finish(noticed, params, NULL);
	} else if (!streq(method, "exec.output") && !streq(method, "pty.output")) {
		return;
	} else if (read_output(params, streq(method, "pty.output"), &decoded, &data, &err) < 0) {
		error_recode(&err, ABX_PROTOCOL, "the provider's %s", method);
		finish(noticed, NULL, &err);
	} else {
		flow->sink->data(streq(js_as_text(js_get(params, "stream")), "stderr") ? EPP_ERR : EPP_OUT, data.data,
		    data.len, flow->arg);
	}
}

static void
on_heard(struct rpc_listener *listener, json_object *message, size_t size)
{
	struct noticed *noticed = container_of(listener, struct noticed, listener);
	struct abx_error err;

	if (noticed->process_id != NULL) {
		handle(noticed, message);
	} else if ((noticed->early_size += size) <= EARLY_MAX) {
		js_append(noticed->early, js_ref(message));
	} else {
		error_set(&err, ABX_PROTOCOL, "the provider sent over %zu MiB of output before naming its process",
		    EARLY_MAX / MIB);
		finish(noticed, NULL, &err);
	}
}

static void
on_lost(struct rpc_listener *listener, const struct abx_error *err)
{
	finish(container_of(listener, struct noticed, listener), NULL, err);
}

static void
on_answer(json_object *result, const struct abx_error *err, void *arg)
{
	struct noticed *noticed = arg;
	struct flow *flow = noticed->flow;
	struct abx_error fault;

	if (err == NULL && rpc_process_id(result) == NULL) {
		error_set(&fault, ABX_PROTOCOL, "the provider's answer has no usable \"process_id\"");
		err = &fault;
	}
	if (err != NULL) {
		finish(noticed, NULL, err);
		return;
	}

	auto_json json_object *info = js_object(JS_REF("pid", js_get(result, "process_id")));
	auto_json json_object *early = take(&noticed->early);
	noticed->listener.process_id = noticed->process_id = xstrdup(rpc_process_id(result));
	if (noticed->kill_params != NULL)
		js_set(noticed->kill_params, JS_REF("pid", js_get(result, "process_id")));
	noticed->replaying = flow->opened = true;
	restart_clock(noticed);
	if (flow->sink->opened != NULL)
		flow->sink->opened(info, flow->arg);
	js_foreach (message, early)
		if (noticed->flow != NULL && streq(rpc_process_id(js_get(message, "params")), noticed->process_id))
			handle(noticed, message);
	noticed->replaying = false;
	release(noticed);
}

static void
set_paused(struct flow *flow, bool paused)
{
	struct noticed *noticed = flow->op.finisher;

	rpc_pause(&noticed->listener, paused);
	restart_clock(noticed);
}

void
flow_start_noticed(struct flow *flow, struct child *child, const char *method, json_object *params, int64_t patience_ms)
{
	struct noticed *noticed = xalloc(sizeof(*noticed));

	noticed->flow = flow;
	noticed->early = js_array();
	noticed->patience_ms = patience_ms;
	if (child->capabilities & EPP_PROCESSES)
		noticed->kill_params =
		    js_object(JS_REF("sandbox_id", js_get(params, "sandbox_id")), JS_INT("signal", SIGKILL));
	noticed->listener = (struct rpc_listener){ .heard = on_heard, .lost = on_lost };
	timer_init(&noticed->silence, on_silence, noticed);
	rpc_join(child->peer, &noticed->listener);
	rpc_call(child->peer, &noticed->call, method, params,
	    patience_ms > 0 ? patience_ms : child_call_timeout_ms(child), on_answer, noticed);
	flow->pause = set_paused;
	op_begin(&flow->op, flow->sink->done, flow->arg, cancel, noticed);
}
