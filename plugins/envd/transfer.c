#include "plugins/envd/transfer.h"

#include <inttypes.h>

#include "epp/text.h"
#include "plugins/cloud/params.h"
#include "plugins/cloud/shell_files.h"
#include "plugins/envd/files.h"
#include "plugins/envd/script.h"

#define BLOCK_SIZE (256 * KIB)

/* envd's 404 for a file looks like a proxy's for a sandbox, so a call that can tell them apart decides. */
static int
explain_absence(const struct envd *envd, const char *path, const struct cloud_reply *reply, struct abx_error *err)
{
	auto_json json_object *entry = reply->status == 404 ? files_describe(envd, path, NULL, err) : NULL;

	return entry != NULL ? error_set(err, ABX_NO_FILE, "%s points to nothing", path) : -1;
}

#define file_query(envd, path) CLOUD_PAIRS(CLOUD_PAIR("path", path), CLOUD_PAIR("username", (envd)->user))

int
transfer_load(const struct envd *envd, const char *path, struct buf *content, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	struct connect_peer peer;

	connect_to_envd(&peer, envd, true);
	if (cloud_send(&peer.cloud,
		&(struct cloud_request){ "GET", "/files", .query = file_query(envd, path), .reply = &reply }, err) < 0)
		return explain_absence(envd, path, &reply, err);
	buf_add(content, buf_text(&reply.body), reply.body.len);
	return 0;
}

int
transfer_download(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	struct connect_peer peer;
	const char *path;
	const void *bytes;
	int64_t size;
	ssize_t len;

	if (params_path(call, &path, err) < 0)
		return -1;
	connect_to_envd(&peer, envd, true);

	auto_stream struct cloud_stream *stream = cloud_open(&peer.cloud,
	    &(struct cloud_request){ "GET", "/files", .query = file_query(envd, path), .call = call, .reply = &reply },
	    err);
	if (stream == NULL)
		return explain_absence(envd, path, &reply, err);

	bool has_size = text_to_int(cloud_header(&reply, "Content-Length") ?: "", &size);
	auto_json json_object *info = has_size ? js_object(JS_INT("size", size)) : NULL;
	if (epp_open(call, info, err) < 0)
		return -1;
	while ((len = cloud_read(stream, &bytes, err)) > 0)
		if (epp_write(call, EPP_OUT, bytes, len, err) < 0)
			return -1;
	return (int)len;
}

/* What is uploaded: the input of a call, or else these bytes. */
struct source {
	struct epp_call *call;
	struct js_bytes bytes;
};

/* -1 if the server failed, and 1 if the source did. */
static int
send_content(struct cloud_stream *stream, const struct source *source, struct abx_error *err)
{
	auto_buf struct buf block = { 0 };
	ssize_t len;

	if (source->call == NULL)
		return cloud_write(stream, source->bytes.data, source->bytes.len, err);
	if (epp_open(source->call, NULL, err) < 0)
		return 1;
	while ((len = epp_read(source->call, buf_reserve(&block, BLOCK_SIZE), BLOCK_SIZE, err)) > 0)
		if (cloud_write(stream, block.data, len, err) < 0)
			return -1;
	return len < 0;
}

/* A form is what every version of envd takes.  Returns the file's absolute path. */
static char *
send_form(const struct envd *envd, const char *path, const struct source *source, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	struct connect_peer peer;
	struct abx_error second;
	char boundary[33];

	random_name(boundary, sizeof(boundary));
	connect_to_envd(&peer, envd, true);

	auto_free char *type = xformat("multipart/form-data; boundary=%s", boundary);
	auto_free char *head =
	    xformat("--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"file\"\r\n\r\n", boundary);
	auto_free char *tail = xformat("\r\n--%s--\r\n", boundary);
	auto_stream struct cloud_stream *stream = cloud_open(&peer.cloud,
	    &(struct cloud_request){ "POST", "/files", .query = file_query(envd, path), .streams_body = true,
		.content_type = type, .reply = &reply },
	    err);
	int status =
	    stream == NULL || cloud_write(stream, head, strlen(head), err) < 0 ? -1 : send_content(stream, source, err);

	/* The form is finished even for a broken source, or envd might make the file after its removal. */
	struct abx_error *fault = status == 0 ? err : &second;
	if (status < 0 || cloud_write(stream, tail, strlen(tail), fault) < 0 || cloud_finish(stream, fault) < 0 ||
	    status > 0)
		return NULL;

	auto_json json_object *answer = cloud_parse(&peer.cloud, &reply, err);
	const char *absolute = js_as_string(js_get(js_at(answer, 0), "path"));
	if (absolute != NULL && absolute[0] == '/')
		return xstrdup(absolute);

	auto_json json_object *entry = files_describe(envd, path, NULL, err);
	return xstrdup(js_as_string(js_get(entry, "path")));
}

/* Upload a draft whose name goes after prefix, and have a verb of the script make use of it; that also removes it. */
static int
upload_through(const struct envd *envd, const char *prefix, const struct source *source, struct script script,
    struct abx_error *err)
{
	struct abx_error ignored;
	char suffix[17];

	random_name(suffix, sizeof(suffix));

	auto_free char *draft = xformat("%s" SHELL_VERBS_DRAFT_PREFIX "%s", prefix, suffix);
	auto_free char *absolute = send_form(envd, draft, source, err);
	script.text = shell_verbs_script();
	script.args = CLOUD_ARGS(script.args[0], absolute, script.args[1], script.args[2]);

	int status = absolute != NULL ? script_run(envd, &script, NULL, NULL, ABX_FILE, err) : -1;
	if (status == SHELL_VERBS_BAD_PATH)
		err->code = ABX_BAD_PATH;
	if (status != 0)
		files_erase(envd, draft, &ignored);
	return status == 0 ? 0 : -1;
}

/* envd writes in place, and as root. */
static int
replace(const struct envd *envd, const char *path, const struct source *source, int64_t mode, struct abx_error *err)
{
	const char *name = strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
	auto_free char *prefix = xcheck(strndup(path, name - path));
	auto_free char *octal = mode == TRANSFER_KEEP_MODE ? xstrdup("") : xformat("%" PRIo64, mode);

	if (shell_verbs_check_writable(path, err) < 0)
		return -1;
	if (upload_through(envd, prefix, source,
		(struct script){ .args = CLOUD_ARGS("commit", name, octal), .user = "root" }, err) < 0)
		return error_wrap(err, "cannot write %s", path);
	return 0;
}

int
transfer_save(const struct envd *envd, const char *path, struct js_bytes content, int64_t mode, struct abx_error *err)
{
	return replace(envd, path, &(struct source){ .bytes = content }, mode, err);
}

int
transfer_upload(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	int64_t mode = TRANSFER_KEEP_MODE;
	const char *path;

	if (params_path(call, &path, err) < 0 || js_read(call->params, err, JS_FIELD("mode", &mode, .max = 0777)) < 0)
		return -1;
	return replace(envd, path, &(struct source){ .call = call }, mode, err);
}

static int
pass_on(const void *bytes, size_t len, void *call, struct abx_error *err)
{
	return epp_write(call, EPP_OUT, bytes, len, err);
}

int
transfer_pack(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	auto_free char *folder = NULL;
	const char *path;

	if (params_path(call, &path, err) < 0 || (folder = files_find_folder(envd, path, call, err)) == NULL ||
	    epp_open(call, NULL, err) < 0)
		return -1;

	const struct script script = { shell_verbs_script(), CLOUD_ARGS("pack", folder), .call = call };
	return script_run(envd, &script, pass_on, call, ABX_FILE, err) == 0 ? 0
									    : error_wrap(err, "cannot pack %s", path);
}

int
transfer_unpack(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	const char *path;

	if (params_path(call, &path, err) < 0)
		return -1;

	auto_free char *prefix = xformat("%s/", path);
	if (upload_through(envd, prefix, &(struct source){ .call = call },
		(struct script){ .args = CLOUD_ARGS("unpack", NULL, NULL) }, err) < 0)
		return error_wrap(err, "cannot unpack into %s", path);
	return 0;
}
