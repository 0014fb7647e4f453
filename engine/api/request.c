#include "engine/api/request.h"

#include "engine/supervisor/metrics.h"
#include "engine/system/log.h"
#include "epp/text.h"

#define USUAL_REPLY_MAX 1000
#define BACKLOG_MAX (64 * MIB)
#define STATUS_CLIENT_GONE 499 /* as nginx logs it */

static void
drop_state(struct request *req)
{
	if (req->state_free != NULL)
		take (&req->state_free)(req->state);
	free_at(&req->state);
}

/* Of what the client wrote, only the sandbox's id is kept: a path, a query or an error's message may hold a secret. */
void
request_record(const struct request *req)
{
	const char *method = req->route != NULL ? req->route->method : NULL;
	const char *route = req->route != NULL ? req->route->path : NULL;
	int status = http_status(req->http) != 0 ? http_status(req->http) : STATUS_CLIENT_GONE;
	int64_t duration_us = monotonic_us() - req->began_us;

	metrics_count_request(method, route, status, duration_us);
	log_event(LOG_INFO, "request", LOG_TEXT("method", method), LOG_TEXT("route", route),
	    LOG_TEXT("provider", req->account != NULL ? req->account->provider : NULL),
	    LOG_TEXT("sandbox", req->sandbox_id), LOG_NUMBER("status", status), LOG_TEXT("error", req->error_code),
	    LOG_NUMBER("duration_us", duration_us));
}

void
request_free(struct request *req)
{
	drop_state(req);
	op_cancel(&req->op);
	op_cancel(&req->flow.op);
	child_release(&req->child);
	session_release(&req->session);
	account_release(&req->account);
	js_release(&req->path);
	js_release(&req->query);
	js_release(&req->body);
	js_release(&req->record);
	js_release(&req->envd);
	free(req->unreached);
	js_release(&req->connection);
	buf_release(&req->unparsed_body);
	free(req);
}

void *
request_new_state(struct request *req, size_t size, void (*release)(void *state))
{
	drop_state(req);
	req->state_free = release;
	return req->state = xalloc(size);
}

int
request_require(struct request *req, uint64_t needs, struct abx_error *err)
{
	const struct manifest *manifest = req->account->manifest;
	uint64_t has = req->child != NULL ? req->child->capabilities : manifest->possible;

	if (needs == 0 || (has & needs) != 0)
		return 0;

	auto_json json_object *names = epp_capability_names(needs);
	return error_set(
	    err, ABX_UNSUPPORTED, "the provider %s does not support %s", manifest->id, js_as_string(js_at(names, 0)));
}

static int
run_route(struct request *req, struct abx_error *err)
{
	if (req->route->call != NULL)
		return request_call(req, req->route->call, request_params(req), request_answer);
	return req->route->handle(req, err);
}

static void
on_prepared(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct abx_error failure;

	if (err == NULL && (request_require(req, req->route->needs, &failure) < 0 || run_route(req, &failure) < 0))
		err = &failure;
	if (err != NULL)
		request_fail(req, err);
}

static void
turn_to_envd(struct request *req)
{
	struct abx_error err;
	struct child *client = hybrid_child(&req->account->hybrid, req->account->launch.settings.secrets, &err);

	if (client == NULL) {
		request_fail(req, &err);
		return;
	}
	child_release(&req->child);
	js_release(&req->envd);
	req->child = child_ref(client);
	req->envd = js_ref(req->session->envd);
	child_await(client, &req->op, on_prepared, req);
}

/* envd's failure stands, unless the plugin knows the sandbox to be gone, or to be elsewhere and untouched. */
static const struct abx_error *
judge_unreached(const struct request *req, const struct abx_error *err)
{
	if (err != NULL)
		return err->code == ABX_NO_SANDBOX ? err : req->unreached;
	return hybrid_untouched(req->unreached) && !json_object_equal(req->envd, req->session->envd) ? NULL
												     : req->unreached;
}

static void
on_session(json_object *record, const struct abx_error *err, void *arg)
{
	struct request *req = arg;

	if (err != NULL || record != NULL) {
		req->connected = true;
		js_release(&req->record);
		req->record = js_ref(record);
	}
	req->connects_seen = req->session->connects;
	if (req->unreached != NULL)
		err = judge_unreached(req, err);
	if (err == NULL && req->session->envd != NULL && (req->route->needs & HYBRID_SERVES))
		turn_to_envd(req);
	else
		on_prepared(NULL, err, req);
}

void
request_run(struct request *req)
{
	struct abx_error err;

	if (req->route->scope == ROUTE_SANDBOX && (req->route->needs & HYBRID_SERVES) &&
	    session_knows_envd(req->session))
		on_session(NULL, NULL, req);
	else if (req->route->scope == ROUTE_SANDBOX)
		session_await(req->session, &req->op, on_session, req);
	else if (req->route->scope == ROUTE_PROVIDER)
		child_await(req->child, &req->op, on_prepared, req);
	else if (req->route->handle(req, &err) < 0)
		request_fail(req, &err);
}

int
request_call(struct request *req, const char *method, json_object *params, op_done_fn *done)
{
	rpc_call(req->child->peer, &req->op, method, params, child_call_timeout_ms(req->child), done, req);
	js_release(&params);
	return 0;
}

/* A hang-up may be waiting on the socket, behind the provider's answer. */
bool
request_awaits(struct op_queue *requests)
{
	struct op *first = TAILQ_FIRST(requests);

	if (first != NULL && http_client_gone(((struct request *)first->arg)->http))
		op_cancel(first);
	return !TAILQ_EMPTY(requests);
}

int
request_hold_flow(struct request *req, size_t backlog, struct abx_error *err)
{
	flow_pause(&req->flow, true);
	if (backlog <= BACKLOG_MAX || req->flow.op.finisher == NULL)
		return 0;
	error_set(err, ABX_EXECUTION, "the client fell %zu MiB behind, and this provider cannot be slowed down",
	    BACKLOG_MAX / MIB);
	return error_suggest(err, "Read the stream faster, or send the output to a file.");
}

void
request_resume_flow(void *arg)
{
	flow_pause(&((struct request *)arg)->flow, false);
}

int
request_each_line(struct request *req, struct lines *lines, const char *bytes, size_t len,
    int (*handle)(struct request *req, json_object *object, struct abx_error *err), struct abx_error *err)
{
	buf_add(&lines->pending, bytes, len);
	for (const char *line; (line = lines_next(lines, &len)) != NULL;) {
		auto_json json_object *object = js_parse(line, len, err);

		if (object == NULL)
			return error_recode(err, ABX_PROTOCOL, "a line in the provider's pipe");
		if (handle(req, object, err) < 0)
			return -1;
	}
	return lines->pending.len > EPP_LINE_MAX
	    ? error_set(err, ABX_PROTOCOL, "a line in the provider's pipe has no end")
	    : 0;
}

void
request_reply(struct request *req, int status, json_object *body)
{
	auto_buf struct buf text = { 0 };

	buf_reserve(&text, USUAL_REPLY_MAX);
	js_write(&text, body);
	js_release(&body);
	http_reply(req->http, status, "application/json", &text);
}

void
request_answer(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	const struct route *route = req->route;
	struct abx_error fault;
	json_object *body = NULL;

	if (err == NULL)
		body = route->convert != NULL ? route->convert(result, &fault) : js_object(JS_BOOL("ok", true));
	if (body != NULL)
		request_reply(req, route->status ?: 200, body);
	else
		request_fail_answer(req, err, &fault);
}

void
request_fail_answer(struct request *req, const struct abx_error *err, struct abx_error *fault)
{
	if (err == NULL)
		rpc_blame(fault);
	request_fail(req, err != NULL ? err : fault);
}

bool
request_retry(struct request *req, const struct abx_error *err)
{
	bool maybe_forgotten = req->envd != NULL ? hybrid_unreached(err) : rpc_found_no_sandbox(err);

	if (!maybe_forgotten || req->session == NULL || req->route->scope != ROUTE_SANDBOX || req->connected ||
	    req->flow.opened)
		return false;
	req->connected = true;
	if (req->envd != NULL)
		*(req->unreached = xalloc(sizeof(*err))) = *err;
	if (req->connects_seen == req->session->connects)
		session_forget(req->session);
	request_run(req);
	return true;
}

static void
add_member(struct buf *out, const char *prefix, const char *text)
{
	buf_add_text(out, prefix);
	text_escape(out, text, strlen(text));
	buf_add_text(out, "\"");
}

void
request_open_envelope(struct request *req, struct buf *out, const struct abx_error *err)
{
	const struct error_kind *kind = &error_kinds[err->code];

	req->error_code = kind->code;
	if (err->code == ABX_INTERNAL)
		log_line("%s", err->msg);
	add_member(out, "{\"error\":{\"type\":\"", kind->type);
	add_member(out, ",\"code\":\"", kind->code);
	add_member(out, ",\"message\":\"", err->msg);
	add_member(out, ",\"suggestion\":\"", error_suggestion(err));
	add_member(out, ",\"docs_url\":\"", "");
}

void
request_fail(struct request *req, const struct abx_error *err)
{
	auto_buf struct buf body = { 0 };

	if (request_retry(req, err))
		return;
	if (err->code == ABX_NO_SANDBOX && req->session != NULL)
		session_forget(req->session);
	request_open_envelope(req, &body, err);
	buf_add_text(&body, "}}");
	op_cancel(&req->op);
	op_cancel(&req->flow.op);
	http_reply(req->http, error_kinds[err->code].http_status, "application/json", &body);
}
