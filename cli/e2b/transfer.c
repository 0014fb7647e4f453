/* envd's /files: contents, streamed both ways. */
#include <strings.h>

#include "cli/e2b/gunzip.h"
#include "cli/e2b/multipart.h"
#include "cli/e2b/paths.h"
#include "cli/e2b/routes.h"
#include "cli/e2b/watcher.h"
#include "epp/text.h"

#define MULTIPART "multipart/form-data"

static int
handle_download(struct call *call, struct abx_error *err)
{
	const char *path;
	const void *bytes;
	ssize_t len;

	if (js_read(call->query, err, JS_FIELD("path", &path, .required = true)) < 0 ||
	    paths_require_default_user(call, "files", err) < 0)
		return -1;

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

/* Returning early hangs up on the engine, which then keeps the old file. */
static int
upload(struct call *call, const char *given, struct inlet content, json_object *written, struct abx_error *err)
{
	const void *bytes;
	ssize_t len;

	if (!is_set(given) || !utf8_valid(given, strlen(given)) || given[strlen(given) - 1] == '/')
		return error_set(err, ABX_BAD_VALUE, "\"path\", or each part's filename, must name a file in UTF-8");

	auto_free char *path = paths_absolute(call, given, err);
	auto_exchange struct exchange *exchange = path != NULL
	    ? exchange_open(call->engine, err, "PUT", "/files/content", .path = path, .streams_body = true)
	    : NULL;
	if (exchange == NULL)
		return -1;
	while ((len = inlet_read(content, &bytes, err)) > 0)
		if (exchange_write(exchange, bytes, len, err) < 0)
			return -1;
	if (len < 0)
		return -1;
	watcher_expect_upload(call->memo, path);
	js_append(
	    written, js_object(JS_STR("name", strrchr(path, '/') + 1), JS_STR("path", path), JS_STR("type", "file")));
	return exchange_finish(exchange, NULL, err);
}

static int
upload_parts(struct call *call, const char *path, const char *type, struct inlet body, json_object *written,
    struct abx_error *err)
{
	auto_multipart struct multipart multipart = { 0 };
	int found;

	if (multipart_open(&multipart, type, body, err) < 0)
		return -1;
	while ((found = multipart_next(&multipart, err)) > 0) {
		if (!streq(multipart.name ?: "", "file"))
			continue;
		if (is_set(path) && js_count(written) > 0)
			return error_set(err, ABX_BAD_VALUE, "with \"path\", the body can have only one file");
		if (upload(call, is_set(path) ? path : multipart.filename, multipart_content(&multipart), written,
			err) < 0)
			return -1;
	}
	if (found == 0 && js_count(written) == 0)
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
	if (js_read(call->query, err, JS_FIELD("path", &path)) < 0 ||
	    paths_require_default_user(call, "files", err) < 0)
		return -1;
	if ((strncasecmp(type, MULTIPART, strlen(MULTIPART)) == 0 ? upload_parts(call, path, type, body, written, err)
								  : upload(call, path, body, written, err)) < 0)
		return -1;
	return call_reply(call, 200, take(&written));
}

const struct call_route transfer_routes[] = {
	{ "GET", "/files", CALL_PLAIN, handle_download },
	{ "POST", "/files", CALL_PLAIN, handle_upload },
	{ 0 },
};
