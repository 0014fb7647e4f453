#include "plugins/envd/connect.h"

#include "epp/base64.h"
#include "epp/envelope.h"

#define KEEPALIVE_S 15
#define STREAM_SILENCE_MS (8 * KEEPALIVE_S * 1000) /* an envd that ignores the header pings every 90 s */
#define END_OF_BODY_WAIT_MS 50
#define NAME "the sandbox's envd"

#define TEXT(number) #number
#define TEXT_OF(macro) TEXT(macro)

/* envd calls whatever it did not foresee "internal", and leaves the cause to Go's words. */
static enum abx_code
file_fault(const char *message)
{
	static const struct {
		const char *words;
		enum abx_code code;
	} causes[] = {
		{ ": permission denied", ABX_PERMISSION },
		{ ": operation not permitted", ABX_PERMISSION },
		{ ": read-only file system", ABX_PERMISSION },
		{ ": not a directory", ABX_NO_FILE },
		{ ": is a directory", ABX_BAD_PATH },
		{ ": file exists", ABX_BAD_PATH },
		{ ": directory not empty", ABX_BAD_PATH },
		{ ": file name too long", ABX_BAD_PATH },
		{ ": invalid argument", ABX_BAD_PATH },
		{ ": invalid cross-device link", ABX_BAD_PATH },
		{ "path is a file: ", ABX_BAD_PATH },
	};

	for (size_t i = 0; i < countof(causes); i++)
		if (strstr(message, causes[i].words) != NULL)
			return causes[i].code;
	return ABX_FILE;
}

static enum abx_code
meaning(const char *code, const char *message, bool about_files)
{
	static const struct {
		const char *code;
		enum abx_code of_process, of_file;
	} codes[] = {
		{ "not_found", ABX_NO_RESOURCE, ABX_NO_FILE },
		{ "invalid_argument", ABX_BAD_VALUE, ABX_BAD_PATH },
		{ "failed_precondition", ABX_BAD_VALUE, ABX_BAD_PATH },
		{ "already_exists", ABX_BAD_VALUE, ABX_BAD_PATH },
		{ "permission_denied", ABX_PERMISSION, ABX_PERMISSION },
		{ "unauthenticated", ABX_AUTHENTICATION, ABX_AUTHENTICATION },
		{ "resource_exhausted", ABX_QUOTA, ABX_QUOTA },
		{ "unimplemented", ABX_UNSUPPORTED, ABX_UNSUPPORTED },
		{ "unavailable", ABX_PROVIDER, ABX_PROVIDER },
		{ "deadline_exceeded", ABX_PROVIDER_TIMEOUT, ABX_PROVIDER_TIMEOUT },
	};

	if (has_prefix(message, "invalid username"))
		return ABX_BAD_VALUE;
	for (size_t i = 0; i < countof(codes); i++)
		if (streq(codes[i].code, code))
			return about_files ? codes[i].of_file : codes[i].of_process;
	return about_files ? file_fault(message) : ABX_PROCESS;
}

static int
take_error(json_object *error, bool about_files, struct abx_error *err)
{
	const char *code = js_as_text(js_get(error, "code")), *message = js_as_string(js_get(error, "message")) ?: code;

	return error_set(err, meaning(code, message, about_files), "%s", message);
}

/* Only a Connect error is surely envd's own.  A proxy's 404 must never pass for a missing file. */
static void
explain(int status, json_object *body, bool about_files, struct abx_error *err)
{
	const char *message = js_as_string(js_get(body, "message"));

	if (js_is(js_get(body, "code"), json_type_string))
		take_error(body, about_files, err);
	else if (about_files && message != NULL && status == 400)
		error_set(err, ABX_BAD_PATH, "%s", message);
	else if (about_files && message != NULL && (status == 507 || (status == 500 && has_prefix(message, "error "))))
		error_set(err, file_fault(message), "%s", message);
	else if (status == 400 || status == 404 || status == 409)
		err->code = ABX_NETWORK;
}

static void
explain_process(const struct cloud *, int status, json_object *body, struct abx_error *err)
{
	explain(status, body, false, err);
}

static void
explain_file(const struct cloud *, int status, json_object *body, struct abx_error *err)
{
	explain(status, body, true, err);
}

static void
aim(struct connect_peer *peer, const struct envd *envd, const char *name, const char *url, const char *port)
{
	*peer = (struct connect_peer){
		.cloud = { name, url, peer->headers, .connect_to = envd->connect_to },
		.headers = { CLOUD_SECRET("X-Access-Token", envd->token),
		    CLOUD_SECRET("E2b-Traffic-Access-Token", envd->traffic_token),
		    CLOUD_PAIR("E2b-Sandbox-Id", envd->sandbox_id), CLOUD_PAIR("E2b-Sandbox-Port", port) },
	};
}

void
connect_to_envd(struct connect_peer *peer, const struct envd *envd, bool about_files)
{
	aim(peer, envd, NAME, envd->url, TEXT_OF(ENVD_PORT));
	peer->cloud.explain = about_files ? explain_file : explain_process;
}

void
connect_to_interpreter(struct connect_peer *peer, const struct envd *envd)
{
	aim(peer, envd, "the sandbox's code interpreter", envd->code_url, TEXT_OF(ENVD_CODE_PORT));
}

static bool
is_about_files(const struct connect_call *call)
{
	return has_prefix(call->procedure, "/filesystem.");
}

/* The user is the name in Basic credentials with no password. */
static int
name_user(struct buf *authorization, const char *user, struct abx_error *err)
{
	if (!is_set(user))
		return 0;
	if (strchr(user, ':') != NULL)
		return error_set(err, ABX_BAD_VALUE, "\"%.80s\" cannot be a user's name", user);

	auto_free char *credentials = xformat("%s:", user);
	buf_add_text(authorization, "Basic ");
	base64_add(authorization, credentials, strlen(credentials));
	return 0;
}

json_object *
connect_unary(const struct envd *envd, const struct connect_call *call, struct abx_error *err)
{
	auto_json json_object *message = call->message;
	auto_buf struct buf authorization = { 0 };
	struct connect_peer peer;

	if (name_user(&authorization, call->user ?: envd->user, err) < 0)
		return NULL;
	connect_to_envd(&peer, envd, is_about_files(call));
	return cloud_json(&peer.cloud,
	    &(struct cloud_request){ "POST", call->procedure, .json = message,
		.headers = CLOUD_PAIRS(
		    CLOUD_PAIR("Connect-Protocol-Version", "1"), CLOUD_PAIR("Authorization", buf_text(&authorization))),
		.call = call->call, .repeat = call->repeat, .silence_ms = call->silence_ms, .reply = call->reply },
	    err);
}

int
connect_tell(const struct envd *envd, const struct connect_call *call, struct abx_error *err)
{
	auto_json json_object *answer = connect_unary(envd, call, err);

	return answer != NULL ? 0 : -1;
}

int
connect_open(
    struct connect_stream *stream, const struct envd *envd, const struct connect_call *call, struct abx_error *err)
{
	auto_json json_object *message = call->message;
	auto_buf struct buf authorization = { 0 }, text = { 0 }, envelope = { 0 };
	struct connect_peer peer;

	if (name_user(&authorization, call->user ?: envd->user, err) < 0)
		return -1;
	js_write(&text, message);
	envelope_add_head(&envelope, ENVELOPE_MESSAGE, text.len);
	buf_add(&envelope, text.data, text.len);
	stream->about_files = is_about_files(call);
	connect_to_envd(&peer, envd, stream->about_files);
	stream->http = cloud_open(&peer.cloud,
	    &(struct cloud_request){ "POST", call->procedure, .bytes = { envelope.data, envelope.len },
		.content_type = ENVELOPE_TYPE,
		.headers = CLOUD_PAIRS(CLOUD_PAIR("Connect-Protocol-Version", "1"),
		    CLOUD_PAIR("Keepalive-Ping-Interval", TEXT_OF(KEEPALIVE_S)),
		    CLOUD_PAIR("Authorization", buf_text(&authorization))),
		.call = call->call, .repeat = call->repeat, .silence_ms = STREAM_SILENCE_MS },
	    err);
	return stream->http != NULL ? 0 : -1;
}

/* Have len unused bytes at hand. */
static enum connect_outcome
gather(struct connect_stream *stream, size_t len, int64_t deadline_ms, struct abx_error *err)
{
	while (stream->pending.len - stream->used < len) {
		const void *bytes;
		int ready = cloud_await(stream->http, deadline_ms, err);
		ssize_t got = ready > 0 ? cloud_read(stream->http, &bytes, err) : -1;

		if (ready == 0)
			return CONNECT_LATE;
		if (got == 0)
			error_set(err, ABX_CONNECTION, "the stream from " NAME " broke off before its end");
		if (got <= 0)
			return CONNECT_FAILED;
		buf_drop_front(&stream->pending, stream->used);
		stream->used = 0;
		buf_add(&stream->pending, bytes, got);
	}
	return CONNECT_MESSAGE;
}

enum connect_outcome
connect_next(struct connect_stream *stream, int64_t deadline_ms, json_object **ret_message, struct abx_error *err)
{
	enum connect_outcome outcome = gather(stream, ENVELOPE_HEAD, deadline_ms, err);
	enum envelope_kind kind;
	size_t len;

	if (outcome != CONNECT_MESSAGE)
		return outcome;
	if (!envelope_read_head(stream->pending.data + stream->used, &kind, &len))
		return error_set(err, ABX_PROVIDER, "what " NAME " sends is no Connect stream");
	if ((outcome = gather(stream, ENVELOPE_HEAD + len, deadline_ms, err)) != CONNECT_MESSAGE)
		return outcome;

	auto_json json_object *message = js_parse(stream->pending.data + stream->used + ENVELOPE_HEAD, len, err);
	stream->used += ENVELOPE_HEAD + len;
	if (message == NULL)
		return error_recode(err, ABX_PROVIDER, "a message from " NAME);
	if (kind == ENVELOPE_MESSAGE) {
		*ret_message = take(&message);
		return CONNECT_MESSAGE;
	}
	/* Only a connection whose answer was read to its last chunk can be used again. */
	cloud_await(stream->http, monotonic_ms() + END_OF_BODY_WAIT_MS, err);
	if (js_get(message, "error") != NULL)
		return take_error(js_get(message, "error"), stream->about_files, err);
	return CONNECT_ENDED;
}

void
connect_close(struct connect_stream *stream)
{
	cloud_stream_release(&stream->http);
	buf_release(&stream->pending);
}
