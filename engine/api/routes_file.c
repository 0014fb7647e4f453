/* Files in a sandbox. */
#include "engine/api/events.h"
#include "engine/api/listing.h"
#include "engine/api/router.h"
#include "engine/api/transfer.h"
#include "engine/state/record.h"
#include "epp/base64.h"

#define OCTET_STREAM "application/octet-stream"

/* The params of a call about the path in fields, which is the query or the body. */
static json_object *
path_params(struct request *req, json_object *fields, struct abx_error *err)
{
	const char *path;

	if (js_read(fields, err, JS_FIELD("path", &path, .required = true)) < 0)
		return NULL;
	return request_params(req, JS_STR("path", path));
}

static int
call_on_path(struct request *req, json_object *fields, const char *method, op_done_fn *done, struct abx_error *err)
{
	json_object *params = path_params(req, fields, err);

	return params == NULL ? -1 : request_call(req, method, params, done);
}

static void
reply_content(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	auto_buf struct buf content = { 0 };
	struct js_bytes encoded;
	struct abx_error fault;

	if (err == NULL && js_read(result, &fault, JS_FIELD("content_b64", &encoded, .required = true)) == 0) {
		if (base64_parse(&content, encoded.data, encoded.len)) {
			http_reply(req->http, 200, OCTET_STREAM, &content);
			return;
		}
		error_set(&fault, ABX_BAD_VALUE, "\"content_b64\" is not base64");
	}
	if (err != NULL && err->code == ABX_PROTOCOL && !is_set(err->suggestion)) {
		fault = *err;
		error_suggest(&fault,
		    "A plain EPP/1 provider cannot return a file above about 6 MiB: split it in the sandbox first.");
		err = &fault;
	}
	request_fail_answer(req, err, &fault);
}

static int
handle_read(struct request *req, struct abx_error *err)
{
	auto_json json_object *params = path_params(req, req->query, err);

	if (params == NULL)
		return -1;
	if (req->child->capabilities & EPP_FILES_PIPE)
		return transfer_receive(req, "files.download", params, OCTET_STREAM, err);
	return request_call(req, "files.read", take(&params), reply_content);
}

static int
add_mode(struct request *req, json_object *params, struct abx_error *err)
{
	const char *text = NULL;

	if (js_read(req->query, err, JS_FIELD("mode", &text)) < 0)
		return -1;
	if (text == NULL)
		return 0;

	long mode = strtol(text, NULL, 8);
	if (text[0] == '\0' || text[strspn(text, "01234567")] != '\0' || mode > 0777)
		return error_set(err, ABX_BAD_VALUE, "\"mode\" must be octal, from 0 to 777");
	js_set(params, JS_INT("mode", mode));
	if (!(req->child->capabilities & EPP_FILES_PIPE))
		return error_set(err, ABX_UNSUPPORTED, "this provider cannot set a file's \"mode\"");
	return 0;
}

static int
handle_write(struct request *req, struct abx_error *err)
{
	auto_json json_object *params = path_params(req, req->query, err);

	if (params == NULL || add_mode(req, params, err) < 0)
		return -1;
	if (req->child->capabilities & EPP_FILES_PIPE)
		return transfer_send_body(req, "files.upload", params, child_call_timeout_ms(req->child), err);
	return transfer_send_spooled(req, "files.write", params, "content_b64", err);
}

static int
handle_pack(struct request *req, struct abx_error *err)
{
	auto_json json_object *params = path_params(req, req->query, err);

	return params == NULL ? -1 : transfer_receive(req, "files.pack", params, "application/x-tar", err);
}

static int
handle_unpack(struct request *req, struct abx_error *err)
{
	auto_json json_object *params = path_params(req, req->query, err);

	return params == NULL ? -1
			      : transfer_send_body(req, "files.unpack", params, child_call_timeout_ms(req->child), err);
}

static int
handle_info(struct request *req, struct abx_error *err)
{
	return call_on_path(req, req->query, "files.stat", request_answer, err);
}

static void
reply_exists(json_object *, const struct abx_error *err, void *arg)
{
	if (err != NULL && err->code != ABX_NO_FILE && err->code != ABX_NO_RESOURCE)
		request_fail(arg, err);
	else if (err == NULL || !request_retry(arg, err))
		request_reply(arg, 200, js_object(JS_BOOL("exists", err == NULL)));
}

static int
handle_exists(struct request *req, struct abx_error *err)
{
	return call_on_path(req, req->query, "files.stat", reply_exists, err);
}

static int
handle_mkdir(struct request *req, struct abx_error *err)
{
	return call_on_path(req, req->body, "files.mkdir", request_answer, err);
}

static int
handle_remove(struct request *req, struct abx_error *err)
{
	return call_on_path(req, req->query, "files.remove", request_answer, err);
}

static int
handle_move(struct request *req, struct abx_error *err)
{
	const char *source, *destination;

	if (js_read(req->body, err, JS_FIELD("source", &source, .required = true),
		JS_FIELD("destination", &destination, .required = true)) < 0)
		return -1;
	return request_call(req, "files.move",
	    request_params(req, JS_STR("source", source), JS_STR("destination", destination)), request_answer);
}

const struct route file_routes[] = {
	{ "GET", "/sandboxes/:id/files/content", ROUTE_SANDBOX, EPP_FILES, .handle = handle_read },
	{ "PUT", "/sandboxes/:id/files/content", ROUTE_SANDBOX, EPP_FILES, handle_write, .raw_body = true },
	{ "GET", "/sandboxes/:id/files/archive", ROUTE_SANDBOX, EPP_FILES_ARCHIVE, .handle = handle_pack },
	{ "PUT", "/sandboxes/:id/files/archive", ROUTE_SANDBOX, EPP_FILES_ARCHIVE, handle_unpack, .raw_body = true },
	{ "GET", "/sandboxes/:id/files/list", ROUTE_SANDBOX, EPP_FILES, .handle = listing_start },
	{ "GET", "/sandboxes/:id/files/info", ROUTE_SANDBOX, EPP_FILES, handle_info, .convert = record_file_info },
	{ "GET", "/sandboxes/:id/files/exists", ROUTE_SANDBOX, EPP_FILES, .handle = handle_exists },
	{ "GET", "/sandboxes/:id/files/watch", ROUTE_SANDBOX, EPP_WATCH, .handle = events_start },
	{ "POST", "/sandboxes/:id/files/mkdir", ROUTE_SANDBOX, EPP_FILES, .handle = handle_mkdir },
	{ "POST", "/sandboxes/:id/files/move", ROUTE_SANDBOX, EPP_FILES, .handle = handle_move },
	{ "DELETE", "/sandboxes/:id/files", ROUTE_SANDBOX, EPP_FILES, .handle = handle_remove },
	{ 0 },
};
