/* The engine itself, and the providers that it has. */
#include "engine/api/router.h"
#include "engine/discovery.h"
#include "engine/supervisor/metrics.h"
#include "engine/supervisor/trace.h"

static int64_t started_ms;

__attribute__((constructor)) static void
note_start(void)
{
	started_ms = monotonic_ms();
}

static int
handle_health(struct request *req, struct abx_error *)
{
	request_reply(req, 200,
	    js_object(JS_STR("protocol", ENGINE_PROTOCOL), JS_STR("version", PACKAGE_VERSION), JS_INT("pid", getpid()),
		JS_INT("uptime_s", (monotonic_ms() - started_ms) / 1000),
		JS_INT("sessions", (int64_t)session_count())));
	return 0;
}

static void
stop_engine(void *)
{
	loop_break();
}

/* The request's state is released once the answer has left. */
static int
handle_shutdown(struct request *req, struct abx_error *)
{
	request_new_state(req, 0, stop_engine);
	request_answer(NULL, NULL, req);
	return 0;
}

static int
handle_providers(struct request *req, struct abx_error *)
{
	request_reply(req, 200, js_object(JS_OWN("providers", catalog_describe())));
	return 0;
}

static int
handle_children(struct request *req, struct abx_error *)
{
	request_reply(req, 200, js_object(JS_OWN("children", child_describe_all())));
	return 0;
}

static int
handle_metrics(struct request *req, struct abx_error *)
{
	auto_buf struct buf text = { 0 };

	metrics_print(&text);
	http_reply(req->http, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
	return 0;
}

static int
handle_read_trace(struct request *req, struct abx_error *)
{
	request_reply(req, 200, trace_read(js_as_text(js_get(req->path, "trace"))));
	return 0;
}

const struct route engine_routes[] = {
	{ "GET", "/health", ROUTE_ENGINE, .handle = handle_health },
	{ "POST", "/shutdown", ROUTE_ENGINE, .handle = handle_shutdown },
	{ "GET", "/providers", ROUTE_ENGINE, .handle = handle_providers },
	{ "GET", "/children", ROUTE_ENGINE, .handle = handle_children },
	{ "GET", "/metrics", ROUTE_ENGINE, .handle = handle_metrics },
	{ "POST", "/traces/:trace/read", ROUTE_ENGINE, .handle = handle_read_trace },
	{ 0 },
};
