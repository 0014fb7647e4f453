/* Running code, and the contexts that keep its variables.  Nothing here falls back to a command. */
#include <ctype.h>

#include "engine/api/output.h"
#include "engine/api/router.h"
#include "engine/state/record.h"
#include "epp/text.h"

#define TIMEOUT_GRACE_S 10 /* so that the provider's own timeout, and its wait for an interrupt, come first */

static int
refuse_other_keys(json_object *body, const char *const *known, struct abx_error *err)
{
	js_foreach_member (member, body)
		if (list_index(known, member.key) < 0)
			return error_set(err, ABX_BAD_VALUE, "\"%.80s\" is not a field of this route", member.key);
	return 0;
}

static int
read_language(struct request *req, const char **ret_language, struct abx_error *err)
{
	*ret_language = EPP_CODE_LANGUAGE_DEFAULT;
	if (js_get(req->body, "language") == NULL)
		return 0;
	return js_read(req->body, err, JS_FIELD("language", ret_language, .required = true));
}

struct run {
	const char *language, *mode, *context_id;
	json_object *envs;
	int64_t timeout;
};

/* Each of the three ways to run is a capability of its own. */
static int
read_run(struct request *req, struct run *run, struct abx_error *err)
{
	const char *const *keys = JS_CHOICES("code", "language", "timeout", "envs", "context_id", "mode");
	struct js_bytes code;

	*run = (struct run){ .mode = "stateless", .timeout = EPP_CODE_TIMEOUT_DEFAULT_S };
	if (refuse_other_keys(req->body, keys, err) < 0 || read_language(req, &run->language, err) < 0 ||
	    js_read(req->body, err, JS_FIELD("code", &code, .required = true),
		JS_FIELD("timeout", &run->timeout, .min = 1, .max = INT32_MAX),
		JS_FIELD("envs", &run->envs, .shape = JS_ENVIRONMENT),
		JS_FIELD("context_id", &run->context_id, .required = js_get(req->body, "context_id") != NULL),
		JS_FIELD("mode", &run->mode, .choices = EPP_CODE_MODES)) < 0)
		return -1;
	if (streq(run->mode, "stateless"))
		return request_require(req, run->context_id != NULL ? EPP_CONTEXT_EXECUTE : EPP_CODE_STATELESS, err);
	if (run->context_id != NULL)
		return error_set(err, ABX_BAD_VALUE, "\"context_id\" cannot go with the \"mode\" default-context");
	return request_require(req, EPP_CODE_DEFAULT_CONTEXT, err);
}

static int
check_run(struct request *req, struct abx_error *err)
{
	return read_run(req, &(struct run){ 0 }, err);
}

static json_object *
convert_file(json_object *file, struct abx_error *err)
{
	const char *name, *path, *mime_type = "application/octet-stream";
	int64_t size = 0;

	if (js_read(file, err, JS_FIELD("name", &name, .required = true), JS_FIELD("path", &path, .required = true),
		JS_FIELD("size", &size, .max = INT64_MAX), JS_FIELD("mime_type", &mime_type)) < 0)
		return NULL;
	return js_object(
	    JS_STR("name", name), JS_STR("path", path), JS_INT("size", size), JS_STR("mime_type", mime_type));
}

static struct js_bytes
trimmed(struct js_bytes text, bool keeps_indent)
{
	while (text.len > 0 && isspace((unsigned char)text.data[text.len - 1]))
		text.len--;
	while (!keeps_indent && text.len > 0 && isspace((unsigned char)text.data[0]))
		text = (struct js_bytes){ text.data + 1, text.len - 1 };
	return text;
}

static int
describe_result(json_object *result, const struct buf *out, struct buf *body, struct abx_error *err)
{
	auto_json json_object *files =
	    js_has(result, "output_files") ? record_list(result, "output_files", convert_file, err) : js_array();
	struct js_bytes text = { out->len > 0 ? out->data : "", out->len };
	bool state_lost = false;

	if (files == NULL || js_read(result, err, JS_FIELD("text", &text), JS_FIELD("state_lost", &state_lost)) < 0)
		return -1;
	text = trimmed(text, js_get(result, "text") != NULL); /* a table's heading is indented */
	buf_add_text(body, ",\"text\":\"");
	text_escape(body, text.data, text.len);
	buf_printf(body, "\",\"has_value\":%s,\"state_lost\":%s,\"output_files\":%s",
	    js_get(result, "text") != NULL ? "true" : "false", state_lost ? "true" : "false", js_print(files, NULL));
	return 0;
}

static int
start_run(struct request *req, bool streams, struct abx_error *err)
{
	struct run run;

	if (read_run(req, &run, err) < 0)
		return -1;

	auto_json json_object *params = request_params(req, JS_REF("code", js_get(req->body, "code")),
	    JS_STR("language", run.language), JS_STR("mode", run.mode), JS_INT("timeout", run.timeout),
	    JS_OWN("envs", js_copy(run.envs)), JS_OPTIONAL(JS_STR("context_id", run.context_id)));
	if (streams)
		js_set(params, JS_BOOL("interrupt_on_cancel", true));
	(streams ? output_stream_described : output_collect_described)(req, describe_result);
	return flow_start_piped(&req->flow, req->child, "code.run", params, FLOW_PIPE(EPP_OUT) | FLOW_PIPE(EPP_ERR),
	    (run.timeout + TIMEOUT_GRACE_S) * 1000, err);
}

static int
handle_run(struct request *req, struct abx_error *err)
{
	return start_run(req, false, err);
}

static int
handle_stream(struct request *req, struct abx_error *err)
{
	return start_run(req, true, err);
}

/* A context is the provider's own object, provided that it names itself. */
static json_object *
convert_context(json_object *context, struct abx_error *err)
{
	const char *id;

	return js_read(context, err, JS_FIELD("contextId", &id, .required = true)) < 0 ? NULL : js_ref(context);
}

static int
check_create(struct request *req, struct abx_error *err)
{
	const char *language;

	return refuse_other_keys(req->body, JS_CHOICES("language"), err) < 0 ? -1 : read_language(req, &language, err);
}

static int
handle_create(struct request *req, struct abx_error *err)
{
	const char *language;

	if (read_language(req, &language, err) < 0)
		return -1;
	return request_call(
	    req, "code.context.create", request_params(req, JS_STR("language", language)), request_answer);
}

static json_object *
convert_list(json_object *result, struct abx_error *err)
{
	json_object *contexts = record_list(result, "contexts", convert_context, err);

	return contexts == NULL ? NULL : js_object(JS_OWN("contexts", contexts));
}

static int
call_about_context(struct request *req, const char *method, struct abx_error *err)
{
	const char *id;

	if (js_read(req->path, err, JS_FIELD("context", &id, .required = true)) < 0)
		return -1;
	return request_call(req, method, request_params(req, JS_STR("context_id", id)), request_answer);
}

static json_object *
convert_restarted(json_object *result, struct abx_error *)
{
	return js_copy(result);
}

static int
handle_restart(struct request *req, struct abx_error *err)
{
	return call_about_context(req, "code.context.restart", err);
}

static int
handle_delete(struct request *req, struct abx_error *err)
{
	return call_about_context(req, "code.context.delete", err);
}

const struct route code_routes[] = {
	{ "POST", "/sandboxes/:id/code/run", ROUTE_SANDBOX, .handle = handle_run, .check = check_run },
	{ "POST", "/sandboxes/:id/code/stream", ROUTE_SANDBOX, .handle = handle_stream, .check = check_run },
	{ "POST", "/sandboxes/:id/code/contexts", ROUTE_SANDBOX, EPP_CONTEXT_CREATE, handle_create,
	    .convert = convert_context, .status = 201, .check = check_create },
	{ "GET", "/sandboxes/:id/code/contexts", ROUTE_SANDBOX, EPP_CONTEXT_LIST, .call = "code.context.list",
	    .convert = convert_list },
	{ "POST", "/sandboxes/:id/code/contexts/:context/restart", ROUTE_SANDBOX, EPP_CONTEXT_RESTART, handle_restart,
	    .convert = convert_restarted },
	{ "DELETE", "/sandboxes/:id/code/contexts/:context", ROUTE_SANDBOX, EPP_CONTEXT_DELETE,
	    .handle = handle_delete },
	{ 0 },
};
