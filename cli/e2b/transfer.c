/* envd's /files: contents, streamed both ways. */
#include <strings.h>

#include "cli/e2b/as_user.h"
#include "cli/e2b/gunzip.h"
#include "cli/e2b/multipart.h"
#include "cli/e2b/paths.h"
#include "cli/e2b/routes.h"
#include "cli/e2b/watcher.h"
#include "epp/text.h"

#define MULTIPART "multipart/form-data"
#define FILES_AT_ONCE 8

static int
handle_download(struct call *call, struct abx_error *err)
{
	const char *path;
	const void *bytes;
	ssize_t len;

	if (js_read(call->query, err, JS_FIELD("path", &path, .required = true)) < 0 ||
	    paths_drop_default_user(call, err) < 0)
		return -1;
	if (call->user != NULL)
		return as_user_download(call, path, err);

	auto_exchange struct exchange *download =
	    exchange_open(call->engine, err, "GET", "/files/content", .path = path);
	if (download == NULL)
		return -1;
	call_stream(call, "application/octet-stream", exchange_length(download));
	while ((len = exchange_read(download, &bytes, err)) > 0)
		if (call_write(call, bytes, len, err) < 0)
			return -1;
	return (int)len;
}

/* The files of one request.  Each is sent while the engine is still storing the ones before it. */
struct batch {
	struct call *call;
	json_object *written;
	size_t answered;
	struct exchange *sent[FILES_AT_ONCE]; /* by a file's index */
};

static int
await_oldest(struct batch *batch, struct abx_error *err)
{
	auto_exchange struct exchange *exchange = take(&batch->sent[batch->answered++ % FILES_AT_ONCE]);

	return exchange != NULL ? exchange_finish(exchange, NULL, err) : 0;
}

/* Of two files with one path, the later must win. */
static int
await_turn(struct batch *batch, const char *path, struct abx_error *err)
{
	size_t count = js_count(batch->written), needed = count + 1 - min_size(count + 1, FILES_AT_ONCE);

	for (size_t i = batch->answered; i < count; i++)
		if (i >= needed && streq(path, js_as_text(js_get(js_at(batch->written, i), "path"))))
			needed = i + 1;
	while (batch->answered < needed)
		if (await_oldest(batch, err) < 0)
			return -1;
	return 0;
}

/* status is that of the batch so far, and its error stays. */
static int
await_all(struct batch *batch, int status, struct abx_error *err)
{
	struct abx_error later;

	while (batch->answered < js_count(batch->written))
		if (await_oldest(batch, status < 0 ? &later : err) < 0)
			status = -1;
	return status;
}

/* A failure hangs up on the engine, which then keeps the old file. */
static int
send_file(struct batch *batch, const char *path, struct inlet content, struct abx_error *err)
{
	auto_exchange struct exchange *exchange =
	    exchange_open(batch->call->engine, err, "PUT", "/files/content", .path = path, .streams_body = true);

	if (exchange == NULL || inlet_pour(content, exchange, err) < 0)
		return -1;
	watcher_expect_upload(batch->call->memo, path);
	if (exchange_end_body(exchange, err) < 0)
		return -1;
	batch->sent[js_count(batch->written) % FILES_AT_ONCE] = take(&exchange);
	return 0;
}

static int
upload(struct batch *batch, const char *given, struct inlet content, struct abx_error *err)
{
	struct call *call = batch->call;

	if (!is_set(given) || !utf8_valid(given, strlen(given)) || given[strlen(given) - 1] == '/')
		return error_set(err, ABX_BAD_VALUE, "\"path\", or each part's filename, must name a file in UTF-8");

	auto_free char *path = paths_absolute(call, given, err);
	if (path == NULL || await_turn(batch, path, err) < 0 ||
	    (call->user != NULL ? as_user_upload(call, path, content, err) : send_file(batch, path, content, err)) < 0)
		return -1;
	js_append(batch->written,
	    js_object(JS_STR("name", strrchr(path, '/') + 1), JS_STR("path", path), JS_STR("type", "file")));
	return 0;
}

static int
upload_parts(struct batch *batch, const char *path, const char *type, struct inlet body, struct abx_error *err)
{
	auto_multipart struct multipart multipart = { 0 };
	int found;

	if (multipart_open(&multipart, type, body, err) < 0)
		return -1;
	while ((found = multipart_next(&multipart, err)) > 0) {
		if (!streq(multipart.name ?: "", "file"))
			continue;
		if (is_set(path) && js_count(batch->written) > 0)
			return error_set(err, ABX_BAD_VALUE, "with \"path\", the body can have only one file");
		if (upload(batch, is_set(path) ? path : multipart.filename, multipart_content(&multipart), err) < 0)
			return -1;
	}
	if (found == 0 && js_count(batch->written) == 0)
		return error_set(err, ABX_BAD_VALUE, "the body has no part with the name \"file\"");
	return found;
}

static int
handle_upload(struct call *call, struct abx_error *err)
{
	auto_free char *type = xstrdup(http_header(call->http, "Content-Type") ?: "");
	const char *encoding = http_header(call->http, "Content-Encoding") ?: "identity", *path = NULL;
	auto_json json_object *written = js_array();
	auto_gunzip struct gunzip gunzip = { 0 };
	struct inlet body = { call_read, call };

	if (http_has_header_prefix(call->http, "X-Metadata-"))
		return call_unimplemented(err, "the metadata of files");
	if (strcasecmp(encoding, "gzip") == 0)
		body = gunzip_open(&gunzip, body);
	else if (strcasecmp(encoding, "identity") != 0)
		return call_unimplemented(err, "a Content-Encoding other than gzip");
	if (js_read(call->query, err, JS_FIELD("path", &path)) < 0 || paths_drop_default_user(call, err) < 0)
		return -1;

	struct batch batch = { call, .written = written };
	int status = strncasecmp(type, MULTIPART, strlen(MULTIPART)) == 0 ? upload_parts(&batch, path, type, body, err)
									  : upload(&batch, path, body, err);
	return await_all(&batch, status, err) < 0 ? -1 : call_reply(call, 200, take(&written));
}

const struct call_route transfer_routes[] = {
	{ "GET", "/files", CALL_PLAIN, handle_download },
	{ "POST", "/files", CALL_PLAIN, handle_upload },
	{ 0 },
};
