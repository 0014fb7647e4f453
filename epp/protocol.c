#include "epp/protocol.h"

/* In the order of their bits, each with the method that shows a plugin to have it. */
static const struct {
	const char *name, *method;
} capability_table[] = {
	{ "sandbox.lifecycle", "sandbox.create" },
	{ "sandbox.timeout", "sandbox.set_timeout" },
	{ "sandbox.pause", "sandbox.pause" },
	{ "exec.run", "exec.run" },
	{ "exec.stream", "exec.start" },
	{ "process.manage", "process.list" },
	{ "pty", "pty.open" },
	{ "files.rw", "files.read" },
	{ "files.watch", "files.watch" },
	{ "ports.url", "ports.url" },
	{ "code.interpret", NULL },
	{ "files.transfer", NULL },
	{ "templates.read", NULL },
	{ "templates.build", NULL },
	{ "templates.deploy", NULL },
	{ "ports.domain", NULL },
	{ "storage.mount", NULL },
	{ "network.vpc", NULL },
	{ "sessions", NULL },

	{ "concurrent", "initialize" }, /* whatever runs on libepp */
	{ "exec.pipe", "exec.pipe" },
	{ "process.feed", "process.feed" },
	{ "process.attach", "process.attach" },
	{ "files.pipe", "files.download" },
	{ "files.walk", "files.walk" },
	{ "files.archive", "files.pack" },
	{ "files.events", "files.watch" },
	{ "pty.pipe", "pty.pipe" },
	{ "code.execute", "code.run" },
	{ "code.default-context.execute", "code.run" },
	{ "code.context.create", "code.context.create" },
	{ "code.context.execute", "code.run" },
	{ "code.context.list", "code.context.list" },
	{ "code.context.restart", "code.context.restart" },
	{ "code.context.delete", "code.context.delete" },
	{ "doctor", "provider.doctor" },
	{ "checkpoints", "checkpoint.create" },
	{ "sandbox.fork", "sandbox.fork" },
	{ "templates", "template.list" },
	{ "template.import", "template.import" },
	{ "template.build", "template.build" },
	{ "prune", "provider.prune" },
	{ "sandbox.memory", "sandbox.create" },
	{ "sandbox.volumes", "sandbox.create" },
};

static const struct {
	const char *name, *method;
} operation_table[] = {
	{ "sandbox.create", "sandbox.create" },
	{ "sandbox.get", "sandbox.get" },
	{ "sandbox.list", "sandbox.list" },
	{ "sandbox.delete", "sandbox.kill" },
	{ "sandbox.timeout", "sandbox.set_timeout" },
	{ "sandbox.pause", "sandbox.pause" },
	{ "sandbox.resume", "sandbox.resume" },
	{ "exec.run", "exec.run" },
	{ "exec.stream", "exec.start" },
	{ "files.read", "files.read" },
	{ "files.write", "files.write" },
	{ "files.list", "files.list" },
	{ "files.stat", "files.stat" },
	{ "files.remove", "files.remove" },
	{ "files.move", "files.move" },
	{ "ports.resolve", "ports.url" },
	{ "template.prepare", NULL },
	{ "code.execute", NULL },
	{ "code.default-context.execute", NULL },
	{ "code.context.create", NULL },
	{ "code.context.execute", NULL },
	{ "code.context.list", NULL },
	{ "code.context.restart", NULL },
	{ "code.context.delete", NULL },
	{ "code.stream", NULL },
	{ "code.results.structured", NULL },
};

const char *const epp_channel_names[EPP_CHANNEL_COUNT] = { [EPP_OUT] = "out", [EPP_ERR] = "err", [EPP_IN] = "in" };

uint64_t
epp_capabilities_from_names(json_object *names)
{
	uint64_t found = 0;

	for (size_t bit = 0; bit < countof(capability_table); bit++)
		if (js_contains(names, capability_table[bit].name))
			found |= EPP_BIT(bit);
	return found;
}

json_object *
epp_capability_names(uint64_t capabilities)
{
	json_object *names = js_array();

	for (size_t bit = 0; bit < countof(capability_table); bit++)
		if (capabilities & EPP_BIT(bit))
			js_append(names, js_string(capability_table[bit].name));
	return names;
}

uint64_t
epp_capabilities_from_methods(bool (*has_method)(const char *name))
{
	uint64_t found = 0;

	for (size_t bit = 0; bit < countof(capability_table); bit++)
		if (capability_table[bit].method != NULL && has_method(capability_table[bit].method))
			found |= EPP_BIT(bit);
	return found;
}

json_object *
epp_operations_from_methods(bool (*has_method)(const char *name))
{
	json_object *names = js_array();

	for (size_t i = 0; i < countof(operation_table); i++)
		if (operation_table[i].method != NULL && has_method(operation_table[i].method))
			js_append(names, js_string(operation_table[i].name));
	return names;
}

bool
epp_operation_known(const char *name)
{
	for (size_t i = 0; i < countof(operation_table); i++)
		if (streq(operation_table[i].name, name))
			return true;
	return false;
}

int
epp_name_check(const char *name, struct abx_error *err)
{
	size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");

	if (name[len] == '\0' && len <= EPP_NAME_MAX && strchr("._-", name[0]) == NULL)
		return 0;
	return error_set(err, ABX_BAD_VALUE,
	    "\"name\" must be 1 to %d letters, digits, dots, dashes and underscores, starting with a letter or digit",
	    EPP_NAME_MAX);
}

json_object *
epp_check(const char *name, const char *success, const char *severity, const struct abx_error *failure)
{
	if (failure == NULL)
		return js_object(JS_STR("check", name), JS_STR("status", "ok"), JS_STR("detail", success));
	return js_object(JS_STR("check", name), JS_STR("status", severity), JS_STR("detail", failure->msg),
	    JS_STR("fix", error_suggestion(failure)));
}

json_object *
epp_error_to_json(const struct abx_error *err)
{
	const struct error_kind *kind = &error_kinds[err->code];
	json_object *data = js_object(JS_STR("sdk_code", kind->code), JS_STR("abx_type", kind->type),
	    JS_STR("suggestion", error_suggestion(err)));

	return js_object(JS_INT("code", kind->rpc_code), JS_STR("message", err->msg), JS_OWN("data", data));
}

static enum abx_code
code_from_rpc(int64_t rpc_code, const char *method)
{
	switch (rpc_code) {
	case -32000:
		return ABX_PROVIDER;
	case -32001:
		return ABX_AUTHENTICATION;
	case -32002:
		return has_prefix(method, "sandbox.") &&
			list_index(JS_CHOICES("sandbox.create", "sandbox.list", "sandbox.kill"), method) < 0
		    ? ABX_NO_SANDBOX
		    : ABX_NO_RESOURCE;
	case -32003:
		return ABX_UNSUPPORTED;
	case -32004:
		return ABX_QUOTA;
	case -32005:
		return ABX_PROVIDER_TIMEOUT;
	case -32006:
		return ABX_CONFIG;
	case -32601:
		return ABX_NO_ROUTE;
	default:
		return ABX_PROTOCOL;
	}
}

int
epp_error_from_json(json_object *error, const char *method, struct abx_error *err)
{
	const char *const *honoured = JS_CHOICES("E1001", "E1002", "E1003", "E1004", "TokenExchangeError", "E2001",
	    "E2002", "E2003", "E2009", "E3001", "E4001", "E4002", "E5000", "E5001");
	json_object *data = js_get(error, "data");
	const char *sdk_code = js_as_string(js_get(data, "sdk_code")), *type = js_as_string(js_get(data, "abx_type"));
	const char *message = js_as_string(js_get(error, "message"));
	const char *suggestion = js_as_string(js_get(data, "suggestion"));
	int64_t rpc_code = 0;

	/* A code that is no number stays 0, which is a protocol fault like any other unknown one. */
	(void)js_read(error, err, JS_FIELD("code", &rpc_code));

	enum abx_code code = code_from_rpc(rpc_code, method);
	if (rpc_code <= -32000 && rpc_code >= -32002 && sdk_code != NULL && list_index(honoured, sdk_code) >= 0)
		error_lookup(sdk_code, &code);
	if (type != NULL)
		error_lookup(type, &code);
	if (code == ABX_FILE && rpc_code == error_kinds[ABX_BAD_PATH].rpc_code)
		code = ABX_BAD_PATH;

	error_set(err, code, "%s", is_set(message) ? message : "the provider gave no reason");
	return error_suggest(err, "%s", suggestion != NULL ? suggestion : "");
}
