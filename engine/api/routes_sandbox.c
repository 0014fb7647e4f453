/* The life of a sandbox. */
#include "engine/api/create.h"
#include "engine/api/router.h"
#include "engine/state/quota.h"
#include "engine/state/record.h"
#include "engine/state/roster.h"

#define LIST_LIMIT_DEFAULT 100
#define LIST_PAGES_MAX 10000
#define FILTERED_PAGE_SIZE 1000
#define LABEL_PREFIX "metadata."

struct listing {
	const char *status;
	int64_t limit, offset, seen, pages;
	json_object *labels, *ids, *sandboxes;
};

static void
listing_release(void *state)
{
	struct listing *listing = state;

	js_release(&listing->labels);
	js_release(&listing->ids);
	js_release(&listing->sandboxes);
}

static op_done_fn on_page;

static int
ask_for_page(struct request *req, const char *cursor)
{
	struct listing *listing = req->state;
	bool filtered = js_count(listing->labels) > 0;
	int64_t wanted = listing->limit + listing->offset;

	return request_call(req, "sandbox.list",
	    js_object(JS_INT("limit", filtered && wanted < FILTERED_PAGE_SIZE ? FILTERED_PAGE_SIZE : wanted),
		JS_OPTIONAL(JS_STR("status", listing->status)),
		JS_OPTIONAL(JS_REF("metadata", filtered ? listing->labels : NULL)),
		JS_OPTIONAL(JS_STR("cursor", cursor))),
	    on_page);
}

static bool
matches(const struct listing *listing, json_object *info)
{
	js_foreach_member (label, listing->labels) {
		const char *value = js_as_string(js_get(js_get(info, "metadata"), label.key));

		if (value == NULL || !streq(value, js_as_string(label.value)))
			return false;
	}
	return listing->status == NULL || streq(js_as_string(js_get(info, "status")), listing->status);
}

/* Providers may ignore the filters and the limit, so all are applied here too. */
static void
on_page(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct listing *listing = req->state;
	struct abx_error fault;
	auto_json json_object *page = err == NULL ? record_sandbox_page(result, listing->ids, &fault) : NULL;
	const char *cursor = js_as_string(js_get(result, "next"));

	if (page != NULL && ++listing->pages > LIST_PAGES_MAX) {
		error_set(&fault, ABX_BAD_VALUE, "the pages never end");
		js_release(&page);
	}
	if (page == NULL) {
		request_fail_answer(req, err, &fault);
		return;
	}
	js_foreach (info, page) {
		if (!matches(listing, info))
			continue;
		if (listing->seen++ >= listing->offset && listing->seen <= listing->offset + listing->limit)
			js_append(listing->sandboxes, js_ref(info));
	}
	if (is_set(cursor) && listing->seen < listing->offset + listing->limit)
		ask_for_page(req, cursor);
	else
		request_reply(req, 200, js_object(JS_REF("sandboxes", listing->sandboxes)));
}

static int
handle_list(struct request *req, struct abx_error *err)
{
	struct listing *listing = request_new_state(req, sizeof(*listing), listing_release);

	listing->limit = LIST_LIMIT_DEFAULT;
	listing->sandboxes = js_array();
	listing->labels = js_object();
	listing->ids = js_object();
	/* Ignoring this would list everything, perhaps to be killed. */
	if (js_has(req->query, "metadata"))
		return error_set(err, ABX_BAD_VALUE, "filter by \"" LABEL_PREFIX "KEY=VALUE\", not by \"metadata\"");
	js_foreach_member (member, req->query)
		if (has_prefix(member.key, LABEL_PREFIX))
			js_set(listing->labels, JS_STR(member.key + strlen(LABEL_PREFIX), js_as_text(member.value)));
	if (js_read_text(req->query, err, JS_FIELD("status", &listing->status, .choices = SANDBOX_STATUSES),
		JS_FIELD("limit", &listing->limit, .min = 1, .max = INT32_MAX),
		JS_FIELD("offset", &listing->offset, .max = INT32_MAX)) < 0)
		return -1;
	return ask_for_page(req, NULL);
}

/* Pass the sandbox's record to done: the one that a connect has just fetched, or a fresh one. */
static int
with_record(struct request *req, op_done_fn *done)
{
	if (req->record == NULL)
		return request_call(req, "sandbox.get", request_params(req), done);
	done(req->record, NULL, req);
	return 0;
}

static void
reply_sandbox(json_object *record, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct abx_error fault;
	json_object *sandbox = err == NULL ? record_sandbox(record, req->account->provider, &fault) : NULL;

	if (sandbox != NULL)
		request_reply(req, 200, sandbox);
	else
		request_fail_answer(req, err, &fault);
}

static int
handle_connect(struct request *req, struct abx_error *)
{
	return with_record(req, reply_sandbox);
}

static int
handle_info(struct request *req, struct abx_error *)
{
	return with_record(req, request_answer);
}

static json_object *
convert_running(json_object *record, struct abx_error *err)
{
	auto_json json_object *info = record_sandbox_info(record, err);

	return info == NULL ? NULL
			    : js_object(JS_BOOL("running", streq(js_as_string(js_get(info, "status")), "running")));
}

static void
on_killed(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;

	if (rpc_found_no_sandbox(err))
		err = NULL;
	if (err == NULL)
		roster_remove(req->account, req->sandbox_id);
	if (err == NULL && req->session != NULL)
		session_forget(req->session);
	request_answer(NULL, err, req);
}

static int
handle_kill(struct request *req, struct abx_error *)
{
	return request_call(req, "sandbox.kill", request_params(req), on_killed);
}

static void
on_renewed(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;

	if (err == NULL)
		roster_renew(req->account, req->sandbox_id, (int64_t)js_as_number(js_get(req->body, "timeout")));
	request_answer(NULL, err, req);
}

static int
handle_timeout(struct request *req, struct abx_error *err)
{
	int64_t timeout;

	if (js_read(req->body, err,
		JS_FIELD("timeout", &timeout, .required = true, .min = 1, .max = EPP_LIFETIME_MAX_S)) < 0 ||
	    quota_check_renewal(req->account, req->sandbox_id, timeout, err) < 0)
		return -1;
	return request_call(req, "sandbox.set_timeout", request_params(req, JS_INT("timeout", timeout)), on_renewed);
}

/* A hybrid plugin's sandbox may wake at another address. */
static void
on_resumed(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;

	/* A provider that tells no deadline may have stopped the clock. */
	if (err == NULL)
		roster_renew(req->account, req->sandbox_id, EPP_LIFETIME_MAX_S);
	if (err != NULL || req->session->envd == NULL) {
		request_answer(NULL, err, req);
		return;
	}
	session_forget(req->session);
	session_await(req->session, &req->op, request_answer, req);
}

static int
handle_resume(struct request *req, struct abx_error *)
{
	return request_call(req, "sandbox.resume", request_params(req), on_resumed);
}

static int
read_port(struct request *req, int64_t *ret_port, struct abx_error *err)
{
	if (js_read_text(req->path, err, JS_FIELD("port", ret_port, .required = true, .min = 1, .max = UINT16_MAX)) < 0)
		return error_recode(err, ABX_CONFIG, "the path");
	return 0;
}

static void
reply_endpoint(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct abx_error fault;
	int64_t port;
	json_object *endpoint =
	    err == NULL && read_port(req, &port, &fault) == 0 ? record_endpoint(result, &fault) : NULL;

	if (endpoint == NULL) {
		request_fail_answer(req, err, &fault);
		return;
	}
	js_set(endpoint, JS_STR("provider_id", req->account->provider), JS_STR("sandbox_id", req->sandbox_id),
	    JS_INT("port", port));
	request_reply(req, 200, endpoint);
}

static int
handle_port_url(struct request *req, struct abx_error *err)
{
	int64_t port;

	if (read_port(req, &port, err) < 0)
		return -1;
	return request_call(req, "ports.url", request_params(req, JS_INT("port", port)), reply_endpoint);
}

const struct route sandbox_routes[] = {
	{ "POST", "/sandboxes", ROUTE_ACCOUNT, EPP_LIFECYCLE, .handle = create_sandbox },
	{ "GET", "/sandboxes", ROUTE_PROVIDER, EPP_LIFECYCLE, .handle = handle_list },
	{ "GET", "/sandboxes/:id", ROUTE_SANDBOX, EPP_LIFECYCLE, handle_info, .convert = record_sandbox_info },
	{ "DELETE", "/sandboxes/:id", ROUTE_PROVIDER, EPP_LIFECYCLE, .handle = handle_kill },
	{ "POST", "/sandboxes/:id/connect", ROUTE_SANDBOX, EPP_LIFECYCLE, .handle = handle_connect },
	{ "GET", "/sandboxes/:id/running", ROUTE_SANDBOX, EPP_LIFECYCLE, handle_info, .convert = convert_running },
	{ "POST", "/sandboxes/:id/timeout", ROUTE_SANDBOX, EPP_TIMEOUT, .handle = handle_timeout },
	{ "POST", "/sandboxes/:id/pause", ROUTE_SANDBOX, EPP_PAUSE, .call = "sandbox.pause" },
	{ "POST", "/sandboxes/:id/resume", ROUTE_SANDBOX, EPP_PAUSE, .handle = handle_resume },
	{ "GET", "/sandboxes/:id/ports/:port/url", ROUTE_SANDBOX, EPP_PORTS, .handle = handle_port_url },
	{ 0 },
};
