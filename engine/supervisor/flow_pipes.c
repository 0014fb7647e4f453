/* The engine's half of the byte-pipe protocol in doc/epp.md. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include "engine/supervisor/fifo.h"
#include "engine/supervisor/flow.h"

#define READ_SIZE (128 * KIB)
#define BULK_AFTER (256 * KIB) /* large pipes are rationed per user, so only a busy one gets to be one */
#define BULK_PIPE_SIZE MIB

struct channel {
	struct piped *piped;
	struct fifo fifo;
	struct watch ready;
	int64_t bytes;
	bool used;
};

/* This lives until the provider answers, also after a cancel: until then it may be about to open the pipes. */
struct piped {
	struct flow *flow; /* NULL once cancelled */
	struct op call;
	struct channel channels[EPP_CHANNEL_COUNT];
	int64_t patience_ms, call_timeout_ms;
	bool opened, paused, input_blocked, input_ended;
};

static void
close_channel(struct channel *channel)
{
	watch_stop(&channel->ready);
	fifo_close(&channel->fifo);
}

static void
close_channels(struct piped *piped)
{
	for (int i = 0; i < EPP_CHANNEL_COUNT; i++)
		close_channel(&piped->channels[i]);
}

/* The clock runs only while it is the provider that keeps us waiting, and not the client. */
static void
restart_clock(struct piped *piped)
{
	bool awaits_input = piped->channels[EPP_IN].used && !piped->input_ended && !piped->input_blocked;

	if (piped->call.finisher != NULL && piped->flow != NULL && piped->opened)
		rpc_set_deadline(&piped->call, piped->paused || awaits_input ? 0 : piped->patience_ms);
}

static void
count_bytes(struct channel *channel, size_t len)
{
	if (channel->bytes < (int64_t)BULK_AFTER && channel->bytes + len >= BULK_AFTER)
		fcntl(channel->fifo.fd, F_SETPIPE_SZ, BULK_PIPE_SIZE);
	channel->bytes += (int64_t)len;
}

static size_t
deliver(struct channel *channel)
{
	static char block[READ_SIZE];
	struct flow *flow = channel->piped->flow;
	ssize_t len = read(channel->fifo.fd, block, sizeof(block));

	if (len <= 0)
		return 0;
	count_bytes(channel, len);
	flow->sink->data((enum epp_channel)(channel - channel->piped->channels), block, len, flow->arg);
	return len;
}

static void
on_readable(void *arg)
{
	struct channel *channel = arg;

	deliver(channel);
	restart_clock(channel->piped);
}

static void
on_writable(void *arg)
{
	struct channel *channel = arg;
	struct piped *piped = channel->piped;

	watch_stop(&channel->ready);
	piped->input_blocked = false;
	restart_clock(piped);
	piped->flow->sink->writable(piped->flow->arg);
}

static void
set_paused(struct flow *flow, bool paused)
{
	struct piped *piped = flow->op.finisher;

	piped->paused = paused;
	for (int i = EPP_OUT; i <= EPP_ERR; i++)
		if (piped->channels[i].used)
			watch_set(&piped->channels[i].ready, !paused);
	restart_clock(piped);
}

static void
on_opened(json_object *info, void *arg)
{
	struct piped *piped = arg;
	struct flow *flow = piped->flow;

	piped->opened = true;
	if (flow == NULL) {
		close_channels(piped);
		return;
	}
	flow->opened = true;
	set_paused(flow, false);
	if (flow->sink->opened != NULL)
		flow->sink->opened(info, flow->arg);
}

/* What the provider wrote before it answered is in the pipe by now; nothing later counts. */
static void
drain(struct channel *channel)
{
	int left = 0;

	ioctl(channel->fifo.fd, FIONREAD, &left);
	for (size_t len = 1; left > 0 && len > 0 && channel->piped->flow != NULL; left -= (int)len)
		len = deliver(channel);
}

static int
check_whole(const struct piped *piped, json_object *result, struct abx_error *err)
{
	if (!piped->opened || (piped->channels[EPP_IN].used && !piped->input_ended))
		return error_set(err, ABX_PROTOCOL, "the provider reported success before the transfer was over");
	for (int i = EPP_OUT; i <= EPP_ERR; i++) {
		int64_t claimed;

		if (!piped->channels[i].used)
			continue;
		if (js_read(js_get(result, "bytes"), err, JS_FIELD(epp_channel_names[i], &claimed, .required = true)) <
		    0)
			return error_recode(err, ABX_PROTOCOL, "the provider's \"bytes\"");
		if (claimed != piped->channels[i].bytes)
			return error_set(err, ABX_PROTOCOL,
			    "the provider counted %" PRId64 " bytes, but %" PRId64 " arrived", claimed,
			    piped->channels[i].bytes);
	}
	return 0;
}

static void
recycle_outputs(struct piped *piped)
{
	for (struct channel *channel = &piped->channels[EPP_OUT]; channel <= &piped->channels[EPP_ERR]; channel++)
		if (channel->fifo.fd >= 0 && channel->bytes < (int64_t)BULK_AFTER)
			fifo_recycle(&channel->fifo);
}

static void
on_answer(json_object *result, const struct abx_error *err, void *arg)
{
	auto_free struct piped *piped = arg;
	struct abx_error fault;

	for (int i = EPP_OUT; i <= EPP_ERR; i++)
		if (piped->opened && piped->channels[i].used)
			drain(&piped->channels[i]);
	if (err == NULL && check_whole(piped, result, &fault) < 0)
		err = &fault;
	if (err == NULL && js_is_bool(js_get(js_get(result, "bytes"), "closed"), true))
		recycle_outputs(piped);
	close_channels(piped);
	if (piped->flow != NULL)
		op_finish(&piped->flow->op, result, err);
}

static void
cancel(struct op *op)
{
	struct piped *piped = op->finisher;

	piped->flow = NULL;
	if (piped->opened)
		close_channels(piped);
	if (piped->call.finisher != NULL) {
		rpc_notify(&piped->call, "$/cancel", NULL);
		rpc_set_deadline(&piped->call, piped->call_timeout_ms);
	}
}

int
flow_start_piped(struct flow *flow, struct child *child, const char *method, json_object *params, unsigned channels,
    int64_t patience_ms, struct abx_error *err)
{
	auto_free struct piped *piped = xalloc(sizeof(*piped));
	auto_json json_object *paths = js_object();

	for (int i = 0; i < EPP_CHANNEL_COUNT; i++)
		piped->channels[i] = (struct channel){ .piped = piped, .fifo.fd = -1, .used = channels & FLOW_PIPE(i) };
	for (int i = 0; i < EPP_CHANNEL_COUNT; i++) {
		struct channel *channel = &piped->channels[i];

		if (!channel->used)
			continue;
		if (fifo_make(&channel->fifo, err) < 0) {
			close_channels(piped);
			return -1;
		}
		watch_init(&channel->ready, channel->fifo.fd, i == EPP_IN ? EV_WRITE : EV_READ,
		    i == EPP_IN ? on_writable : on_readable, channel);
		js_set(paths, JS_STR(epp_channel_names[i], channel->fifo.path));
	}

	piped->flow = flow;
	piped->patience_ms = patience_ms;
	piped->call_timeout_ms = child_call_timeout_ms(child);
	js_set(params, JS_REF("pipes", paths));
	rpc_call(child->peer, &piped->call, method, params, piped->call_timeout_ms, on_answer, piped);
	rpc_on_opened(&piped->call, on_opened);
	flow->pause = set_paused;
	op_begin(&flow->op, flow->sink->done, flow->arg, cancel, take(&piped));
	return 0;
}

size_t
flow_write(struct flow *flow, const char *bytes, size_t len)
{
	struct piped *piped = flow->op.finisher;
	struct channel *input = &piped->channels[EPP_IN];
	ssize_t written = write(input->fifo.fd, bytes, len);
	size_t taken = written > 0 ? written : 0;

	count_bytes(input, taken);
	if (taken < len) {
		piped->input_blocked = true;
		watch_set(&input->ready, true);
		restart_clock(piped);
	}
	return taken;
}

void
flow_end_input(struct flow *flow)
{
	struct piped *piped = flow->op.finisher;
	auto_json json_object *params = js_object(JS_INT("bytes", piped->channels[EPP_IN].bytes));

	piped->input_ended = true;
	close_channel(&piped->channels[EPP_IN]);
	rpc_notify(&piped->call, "$/sent", params);
	restart_clock(piped);
}
