#include "cli/mcp/protocol.h"

#define VERSION_KEY "io.modelcontextprotocol/protocolVersion"
#define SERVER_KEY "io.modelcontextprotocol/serverInfo"

/* Newest first. */
static const char *const stateless_versions[] = { "2026-07-28", NULL };
static const char *const handshake_versions[] = { "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", NULL };

void
protocol_release(struct mcp_message *message)
{
	js_release(&message->id);
	js_release(&message->reply);
	js_release(&message->cancelled);
	call_release(&message->call);
}

json_object *
protocol_refusal(json_object *id, enum mcp_error code, const char *text)
{
	return js_object(JS_STR("jsonrpc", "2.0"), JS_REF("id", id),
	    JS_OWN("error", js_object(JS_INT("code", code), JS_STR("message", text))));
}

static json_object *
server_info(void)
{
	return js_object(JS_STR("name", "abx"), JS_STR("version", PACKAGE_VERSION));
}

static json_object *
success(const struct mcp_message *message, json_object *consumed_result)
{
	if (message->is_stateless)
		js_set(consumed_result, JS_STR("resultType", "complete"),
		    JS_OWN("_meta", js_object(JS_OWN(SERVER_KEY, server_info()))));
	return js_object(JS_STR("jsonrpc", "2.0"), JS_REF("id", message->id), JS_OWN("result", consumed_result));
}

/* A server that is started with other options answers otherwise, so nothing is to be cached. */
static json_object *
uncached_success(const struct mcp_message *message, json_object *consumed_result)
{
	if (message->is_stateless)
		js_set(consumed_result, JS_INT("ttlMs", 0), JS_STR("cacheScope", "private"));
	return success(message, consumed_result);
}

json_object *
protocol_call_reply(const struct mcp_message *message)
{
	return success(
	    message, js_object(JS_REF("content", message->call.content), JS_BOOL("isError", message->call.failed)));
}

static json_object *
introduction(const struct mcp_options *options)
{
	auto_buf struct buf text = { 0 };

	buf_printf(&text,
	    "These tools work in a Linux sandbox (provider: %s), apart from the user's own files. One is made on first "
	    "use, and deleted when this server ends. It may have no network.",
	    options->provider.provider);
	if (options->folder != NULL)
		buf_printf(&text, " upload_file and download_file reach the user's folder %s.", options->folder);
	return js_object(
	    JS_OWN("capabilities", js_object(JS_OWN("tools", js_object()))), JS_STR("instructions", buf_text(&text)));
}

static json_object *
answer_initialize(const struct mcp_options *options, struct mcp_message *message, json_object *params)
{
	int wanted = list_index(handshake_versions, js_as_text(js_get(params, "protocolVersion")));
	json_object *result = introduction(options);

	js_set(result, JS_STR("protocolVersion", handshake_versions[wanted < 0 ? 0 : wanted]),
	    JS_OWN("serverInfo", server_info()));
	return success(message, result);
}

static json_object *
answer_discover(const struct mcp_options *options, struct mcp_message *message, json_object *)
{
	json_object *result = introduction(options);

	js_set(result, JS_OWN("supportedVersions", js_strings(stateless_versions)));
	message->is_stateless = true;
	return uncached_success(message, result);
}

static json_object *
answer_ping(const struct mcp_options *, struct mcp_message *message, json_object *)
{
	return success(message, js_object());
}

static json_object *
answer_list(const struct mcp_options *options, struct mcp_message *message, json_object *)
{
	return uncached_success(message, js_object(JS_OWN("tools", tools_describe(options))));
}

/* Arguments that do not fit are the tool's failure and not the protocol's, so that the model hears of them. */
static json_object *
accept_call(const struct mcp_options *options, struct mcp_message *message, json_object *params)
{
	json_object *arguments = NULL;
	const struct tool *tool;
	struct abx_error err;
	const char *name;

	if (js_read(params, &err, JS_FIELD("name", &name, .required = true),
		JS_FIELD("arguments", &arguments, .shape = JS_OBJECT)) < 0)
		return protocol_refusal(message->id, MCP_BAD_PARAMS, err.msg);
	if ((tool = tools_find(name)) == NULL) {
		error_set(&err, ABX_BAD_VALUE, "there is no tool \"%.80s\"", name);
		return protocol_refusal(message->id, MCP_BAD_PARAMS, err.msg);
	}
	message->call = tools_prepare(options, tool, arguments);
	return NULL;
}

static const struct {
	const char *name;
	json_object *(*answer)(const struct mcp_options *options, struct mcp_message *message, json_object *params);
} methods[] = {
	{ "tools/call", accept_call },
	{ "tools/list", answer_list },
	{ "initialize", answer_initialize },
	{ "server/discover", answer_discover },
	{ "ping", answer_ping },
};

static json_object *
refuse_version(json_object *id, json_object *version)
{
	json_object *refusal = protocol_refusal(id, MCP_BAD_VERSION, "this protocol version is not supported");

	js_set(js_get(refusal, "error"),
	    JS_OWN(
		"data", js_object(JS_OWN("supported", js_strings(stateless_versions)), JS_REF("requested", version))));
	return refusal;
}

static json_object *
answer_request(const struct mcp_options *options, struct mcp_message *message, const char *method, json_object *params)
{
	json_object *version = js_get(js_get(params, "_meta"), VERSION_KEY);

	message->is_stateless = version != NULL && list_index(handshake_versions, js_as_text(version)) < 0;
	if (message->is_stateless && list_index(stateless_versions, js_as_text(version)) < 0)
		return refuse_version(message->id, version);
	for (size_t i = 0; i < countof(methods); i++)
		if (streq(methods[i].name, method))
			return methods[i].answer(options, message, params);

	auto_free char *text = xformat("there is no method \"%.80s\"", method);
	return protocol_refusal(message->id, MCP_NO_METHOD, text);
}

struct mcp_message
protocol_read(const struct mcp_options *options, const char *line, size_t len)
{
	struct mcp_message message = { 0 };
	struct abx_error err;
	auto_json json_object *json = js_parse_container(line, len, &err);
	json_object *id = js_get(json, "id"), *params = js_get(json, "params");
	const char *method = js_as_string(js_get(json, "method"));

	if (js_is(id, json_type_string) || js_is(id, json_type_int))
		message.id = js_ref(id);
	if (json == NULL)
		message.reply = protocol_refusal(NULL, MCP_NOT_JSON, err.msg);
	else if (method != NULL && message.id != NULL)
		message.reply = answer_request(options, &message, method, params);
	else if (method != NULL && !js_has(json, "id"))
		message.cancelled =
		    streq(method, "notifications/cancelled") ? js_ref(js_get(params, "requestId")) : NULL;
	else if (!js_has(json, "result") && !js_has(json, "error"))
		message.reply = protocol_refusal(message.id, MCP_BAD_REQUEST,
		    "a request is one object, with a method and an id that is a string or an integer");
	return message;
}
