#include "engine/api/transfer.h"

#include <fcntl.h>
#include <inttypes.h>

#include "engine/home.h"
#include "epp/base64.h"

static size_t
pass_body(const char *bytes, size_t len, void *arg)
{
	return flow_write(&((struct request *)arg)->flow, bytes, len);
}

static void
end_body(void *arg)
{
	flow_end_input(&((struct request *)arg)->flow);
}

static void
start_body(json_object *, void *arg)
{
	static const struct http_reader reader = { pass_body, end_body };

	http_read(((struct request *)arg)->http, &reader);
}

static void
continue_body(void *arg)
{
	http_read_more(((struct request *)arg)->http);
}

static void
finish_body(json_object *result, const struct abx_error *err, void *arg)
{
	((struct request *)arg)->after_upload(result, err, arg);
}

int
transfer_send_body_then(struct request *req, const char *method, json_object *params, int64_t patience_ms,
    op_done_fn *done, struct abx_error *err)
{
	static const struct flow_sink sink = { .opened = start_body, .writable = continue_body, .done = finish_body };

	req->flow.sink = &sink;
	req->after_upload = done;
	return flow_start_piped(&req->flow, req->child, method, params, FLOW_PIPE(EPP_IN), patience_ms, err);
}

int
transfer_send_body(
    struct request *req, const char *method, json_object *params, int64_t patience_ms, struct abx_error *err)
{
	return transfer_send_body_then(req, method, params, patience_ms, request_answer, err);
}

struct unsent {
	struct buf bytes;
	size_t sent;
};

static void
unsent_release(void *state)
{
	buf_release(&((struct unsent *)state)->bytes);
}

static void
continue_bytes(void *arg)
{
	struct request *req = arg;
	struct unsent *unsent = req->state;

	unsent->sent +=
	    flow_write(&req->flow, buf_text(&unsent->bytes) + unsent->sent, unsent->bytes.len - unsent->sent);
	if (unsent->sent == unsent->bytes.len)
		flow_end_input(&req->flow);
}

static void
start_bytes(json_object *, void *arg)
{
	continue_bytes(arg);
}

int
transfer_send_bytes(
    struct request *req, const char *method, json_object *params, struct buf *bytes, struct abx_error *err)
{
	static const struct flow_sink sink = {
		.opened = start_bytes, .writable = continue_bytes, .done = request_answer
	};
	struct unsent *unsent = request_new_state(req, sizeof(*unsent), unsent_release);

	unsent->bytes = *bytes;
	*bytes = (struct buf){ 0 };
	req->flow.sink = &sink;
	return flow_start_piped(&req->flow, req->child, method, params, FLOW_PIPE(EPP_IN), 0, err);
}

struct download {
	const char *type;
	int64_t size, received;
	bool replying;
};

static void
download_opened(json_object *info, void *arg)
{
	struct request *req = arg;
	struct download *download = req->state;
	struct abx_error fault;

	if (js_read(info, &fault, JS_FIELD("size", &download->size, .max = INT64_MAX / 2)) < 0)
		request_fail_answer(req, NULL, &fault);
}

/* The headers wait for the first byte, so that an early failure can still be told as an error. */
static void
start_reply(struct request *req)
{
	struct download *download = req->state;

	if (!download->replying)
		http_stream(req->http, download->type, download->size, request_resume_flow);
	download->replying = true;
}

static void
fail_size(struct request *req)
{
	struct abx_error fault;

	error_set(&fault, ABX_BAD_VALUE, "the file is not the %" PRId64 " bytes that were announced",
	    ((struct download *)req->state)->size);
	request_fail_answer(req, NULL, &fault);
}

static void
download_data(enum epp_channel, const char *bytes, size_t len, void *arg)
{
	struct request *req = arg;
	struct download *download = req->state;

	download->received += (int64_t)len;
	if (download->size >= 0 && download->received > download->size) {
		fail_size(req);
		return;
	}
	start_reply(req);
	if (download->size < 0)
		http_commit(req->http); /* part of an archive is worth having */
	buf_add(http_output(req->http), bytes, len);
	if (!http_flush(req->http))
		flow_pause(&req->flow, true);
}

static void
download_done(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct download *download = req->state;

	if (err != NULL) {
		request_fail(req, err);
	} else if (download->size >= 0 && download->received != download->size) {
		fail_size(req);
	} else {
		start_reply(req);
		http_finish(req->http);
	}
}

int
transfer_receive(struct request *req, const char *method, json_object *params, const char *type, struct abx_error *err)
{
	static const struct flow_sink sink = {
		.opened = download_opened, .data = download_data, .done = download_done
	};
	struct download *download = request_new_state(req, sizeof(*download), NULL);

	*download = (struct download){ .type = type, .size = -1 };
	req->flow.sink = &sink;
	return flow_start_piped(
	    &req->flow, req->child, method, params, FLOW_PIPE(EPP_OUT), child_call_timeout_ms(req->child), err);
}

struct spool {
	int fd;
	struct buf unencoded; /* base64 takes three bytes at a time */
};

static void
spool_release(void *state)
{
	struct spool *spool = state;

	close_at(&spool->fd);
	buf_release(&spool->unencoded);
}

static bool
spool_out(struct request *req, size_t len)
{
	struct spool *spool = req->state;
	auto_buf struct buf encoded = { 0 };
	struct abx_error err;

	base64_add(&encoded, buf_text(&spool->unencoded), len);
	buf_drop_front(&spool->unencoded, len);
	if (write_all(spool->fd, encoded.data, encoded.len) == 0)
		return true;
	error_errno(&err, ABX_FILE, "cannot hold the upload in the abx home");
	request_fail(req, &err);
	return false;
}

static size_t
spool_body(const char *bytes, size_t len, void *arg)
{
	struct spool *spool = ((struct request *)arg)->state;

	buf_add(&spool->unencoded, bytes, len);
	spool_out(arg, spool->unencoded.len / 3 * 3);
	return len;
}

/* The provider may have been restarted meanwhile, so the request starts over; this time it finds its spool. */
static void
spool_end(void *arg)
{
	struct spool *spool = ((struct request *)arg)->state;

	if (spool_out(arg, spool->unencoded.len))
		request_run(arg);
}

int
transfer_send_spooled(
    struct request *req, const char *method, json_object *params, const char *key, struct abx_error *err)
{
	static const struct http_reader reader = { spool_body, spool_end };
	struct spool *spool = req->state;

	if (spool != NULL) {
		int fd = fcntl(spool->fd, F_DUPFD_CLOEXEC, 0);

		if (fd < 0)
			return error_errno(err, ABX_INTERNAL, "cannot send the upload");
		rpc_call_with_file(req->child->peer, &req->op, method, params, key, fd,
		    child_call_timeout_ms(req->child), request_answer, req);
		return 0;
	}

	auto_free char *path = home_path("upload-XXXXXX");
	spool = request_new_state(req, sizeof(*spool), spool_release);
	if ((spool->fd = mkostemp(path, O_CLOEXEC)) < 0 || unlink(path) < 0)
		return error_errno(err, ABX_FILE, "cannot hold the upload in the abx home");
	http_read(req->http, &reader);
	return 0;
}
