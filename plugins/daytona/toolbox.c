#include "plugins/daytona/toolbox.h"

#include "epp/text.h"
#include "plugins/cloud/absence.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/message.h"
#include "plugins/cloud/params.h"
#include "plugins/daytona/api.h"
#include "plugins/daytona/job.h"

struct toolbox {
	struct shell shell;
	struct cloud cloud;
};

const struct cloud *
toolbox_of(const struct shell *shell)
{
	return &container_of(shell, struct toolbox, shell)->cloud;
}

static int
put(const struct shell *shell, const char *path, struct js_bytes content, struct epp_call *call, struct abx_error *err)
{
	return cloud_send(toolbox_of(shell),
	    &(struct cloud_request){ "POST", "/files/upload-v2", .query = CLOUD_PAIRS(CLOUD_PAIR("path", path)),
		.bytes = content, .call = call, .repeat = CLOUD_SAFE },
	    err);
}

static struct cloud_stream *
get(const struct shell *shell, const char *path, struct epp_call *call, struct abx_error *err)
{
	return cloud_open(toolbox_of(shell),
	    &(struct cloud_request){
		"GET", "/files/download", .query = CLOUD_PAIRS(CLOUD_PAIR("path", path)), .call = call },
	    err);
}

/* Daytona always starts its own shell, so another is typed into that. */
static int
open_terminal(
    struct terminal_link *link, const char *program, json_object *size, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *body = js_copy(size);
	auto_buf struct buf keys = { 0 };

	js_set(body, JS_STR("id", link->name), JS_BOOL("lazyStart", true),
	    JS_OWN("envs", js_object(JS_STR("TERM", TERMINAL_TYPE))));
	if (cloud_send(toolbox_of(link->shell), &(struct cloud_request){ "POST", "/process/pty", .json = body }, err) <
	    0)
		return -1;
	link->websocket = cloud_websocket_open(toolbox_of(link->shell),
	    &(struct cloud_request){ "GET", "/process/pty/{}/connect", CLOUD_ARGS(link->name), .call = call }, NULL,
	    err);
	if (link->websocket == NULL || program == NULL)
		return link->websocket != NULL ? 0 : -1;
	buf_add_text(&keys, " exec");
	text_add_shell_word(&keys, program);
	buf_add_text(&keys, " || exit\n");
	return cloud_websocket_send(link->websocket, CLOUD_WEBSOCKET_BINARY, keys.data, keys.len, err);
}

static int
resize_terminal(struct terminal_link *link, json_object *size, struct abx_error *err)
{
	return cloud_send(toolbox_of(link->shell),
	    &(struct cloud_request){
		"POST", "/process/pty/{}/resize", CLOUD_ARGS(link->name), .json = size, .repeat = CLOUD_SAFE },
	    err);
}

static void
end_terminal(struct terminal_link *link)
{
	struct abx_error ignored;

	cloud_send(toolbox_of(link->shell),
	    &(struct cloud_request){ "DELETE", "/process/pty/{}", .args = CLOUD_ARGS(link->name) }, &ignored);
}

static char *
find_url(const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *sandbox = memo_get(id) ?: api_fetch(id, call, err);
	const char *proxy = cloud_text(sandbox, "toolboxProxyUrl");
	struct buf url = { 0 };

	if (sandbox == NULL)
		return NULL;
	if (cloud_check_url("\"toolboxProxyUrl\"", proxy, err) < 0) {
		error_recode(err, ABX_PROVIDER, "the answer of Daytona");
		return NULL;
	}
	buf_printf(&url, "%s%s", proxy, proxy[strlen(proxy) - 1] == '/' ? "" : "/");
	cloud_escape(&url, id);
	return buf_take(&url);
}

/* The proxy's failures do not say whether the sandbox is gone or asleep. */
static void
find_cause(const char *id, struct epp_call *call, struct abx_error *err)
{
	struct abx_error verdict;
	auto_json json_object *sandbox = api_fetch(id, call, &verdict);

	if (sandbox == NULL && verdict.code == ABX_NO_SANDBOX)
		*err = verdict;
	else if (sandbox != NULL && streq(api_status_of(sandbox), "paused"))
		absence_paused(id, err);
}

int
toolbox_serve(struct epp_call *call, struct abx_error *err)
{
	static const struct shell_driver driver = { job_start, job_next, job_release, true, put, get,
		.never_lingers = true };
	static const struct terminal_driver terminals = { open_terminal, resize_terminal, "exitCode",
		.end = end_terminal };
	auto_free char *url = NULL;
	const char *id;

	if (params_id(call, &id, err) < 0 || (url = find_url(id, call, err)) == NULL)
		return -1;

	struct toolbox toolbox = { { &driver, id }, api };
	toolbox.cloud.url = url;
	if (terminal_serve(&toolbox.shell, &terminals, call, err) == 0)
		return 0;
	if (!shell_reached(err))
		find_cause(id, call, err);
	return -1;
}
