/* The tools that make, show and end sandboxes. */
#include "cli/http.h"
#include "cli/mcp/fleet.h"
#include "cli/mcp/tools.h"
#include "cli/sandbox.h"

#define RETAIN_DEFAULT_S 3600

static json_object *
describe(const struct connection *connection, struct abx_error *err)
{
	auto_json json_object *info = NULL;

	if (http_call(connection, &info, err, "GET", "") < 0)
		return NULL;

	json_object *record = js_object(JS_STR("sandbox_id", connection->sandbox_id));
	for (const char *const *key = JS_CHOICES("status", "template", "started_at", "cpu_count", "memory_mb");
	     *key != NULL; key++)
		js_set(record, JS_OPTIONAL(JS_REF(*key, js_get(info, *key))));
	/* A lease's end moves on, and would only make the model hurry. */
	if (!fleet_keeps_alive(connection->sandbox_id))
		js_set(record, JS_OPTIONAL(JS_REF("end_at", js_get(info, "end_at"))));
	return record;
}

static int
handle_get(struct tool_call *call, struct abx_error *err)
{
	json_object *record = describe(&call->connection, err);

	if (record == NULL)
		return -1;
	call_say_record(call, record);
	return 0;
}

static int
handle_create(struct tool_call *call, struct abx_error *err)
{
	const char *template = NULL;

	if (js_read(call->arguments, err, JS_FIELD("template", &template)) < 0 ||
	    fleet_add(&call->connection, is_set(template) ? template : NULL, err) < 0)
		return -1;
	call_say_record(call, js_object(JS_STR("sandbox_id", call->connection.sandbox_id)));
	return 0;
}

static int
handle_list(struct tool_call *call, struct abx_error *err)
{
	auto_json json_object *ids = fleet_ids();
	auto_json json_object *records = js_array();

	js_foreach (id, ids) {
		connection_select(&call->connection, js_as_string(id));

		json_object *record = describe(&call->connection, err);
		if (record != NULL)
			js_append(records, record);
		else if (err->code == ABX_NO_SANDBOX)
			fleet_forget(js_as_string(id));
		else
			return -1;
	}
	call_say_record(call, js_object(JS_REF("sandboxes", records)));
	return 0;
}

static int
handle_kill(struct tool_call *call, struct abx_error *err)
{
	const char *id = call->connection.sandbox_id;
	auto_free char *text = xformat("Killed %s", id);
	int killed = sandbox_kill(&call->connection, err);

	if (killed < 0)
		return -1;
	if (!fleet_forget(id) && !killed)
		return error_set(err, ABX_NO_SANDBOX, "there is no sandbox %s", id);
	call_say_text(call, text);
	return 0;
}

static int
set_deadline(struct tool_call *call, bool retained, struct abx_error *err)
{
	int64_t seconds = RETAIN_DEFAULT_S;

	if (js_read(call->arguments, err, JS_FIELD("timeout", &seconds)) < 0 ||
	    fleet_set_deadline(&call->connection, seconds, retained, err) < 0)
		return -1;
	return handle_get(call, err);
}

static int
handle_set_timeout(struct tool_call *call, struct abx_error *err)
{
	return set_deadline(call, false, err);
}

static int
handle_retain(struct tool_call *call, struct abx_error *err)
{
	return set_deadline(call, true, err);
}

static int
handle_capabilities(struct tool_call *call, struct abx_error *)
{
	call_say_record(call,
	    js_object(JS_STR("provider", call->connection.provider),
		JS_OWN("capabilities", epp_capability_names(connection_capabilities(&call->connection))),
		JS_STR("shared_folder", call->options->folder), JS_INT("max_output_bytes", call->options->output_max)));
	return 0;
}

const struct tool tool_create_sandbox = {
	.name = "create_sandbox",
	.title = "Create a sandbox",
	.description =
	    "Create a fresh sandbox, which calls without a sandbox_id then use. You need this only for a clean "
	    "start, a second sandbox or another template: the first sandbox is made by itself.",
	.parameters = PARAMETERS(PARAMETER(
	    "template", "string", .description = "The provider's template or image (default: the user's choice)")),
	.effect = TOOL_ADDS,
	.handler = handle_create,
};

const struct tool tool_list_sandboxes = {
	.name = "list_sandboxes",
	.title = "List sandboxes",
	.description = "List the sandboxes that this server has made, oldest first.",
	.effect = TOOL_READS,
	.handler = handle_list,
};

const struct tool tool_get_sandbox = {
	.name = "get_sandbox",
	.title = "Show a sandbox",
	.description = "Get a sandbox's id, status and template, and its end if it has a deadline.",
	.effect = TOOL_READS,
	.target = TOOL_EXISTING_SANDBOX,
	.handler = handle_get,
};

const struct tool tool_kill_sandbox = {
	.name = "kill_sandbox",
	.title = "Delete a sandbox",
	.description = "Delete a sandbox with its files and processes.",
	.effect = TOOL_MAY_DESTROY,
	.target = TOOL_EXISTING_SANDBOX,
	.handler = handle_kill,
};

const struct tool tool_set_sandbox_timeout = {
	.name = "set_sandbox_timeout",
	.title = "Set a sandbox's deadline",
	.description = "Have a sandbox deleted at a deadline. Without one, it lives as long as this server.",
	.parameters = PARAMETERS(
	    PARAMETER("timeout", "integer", "Seconds from now", .required = true, .min = 1, .max = EPP_LIFETIME_MAX_S)),
	.effect = TOOL_MAY_DESTROY,
	.target = TOOL_EXISTING_SANDBOX,
	.handler = handle_set_timeout,
};

const struct tool tool_retain_sandbox = {
	.name = "retain_sandbox",
	.title = "Retain a sandbox",
	.description = "Let a sandbox outlive this server, until a deadline. Tell the user its sandbox_id: a later "
		       "conversation needs it.",
	.parameters = PARAMETERS(
	    PARAMETER("timeout", "integer", "Seconds from now (default: 3600)", .min = 1, .max = EPP_LIFETIME_MAX_S)),
	.effect = TOOL_MAY_DESTROY,
	.target = TOOL_EXISTING_SANDBOX,
	.handler = handle_retain,
};

const struct tool tool_get_capabilities = {
	.name = "get_capabilities",
	.title = "Show what the provider can do",
	.description = "Get the sandbox provider's name and capabilities, the folder that the user has shared, and the "
		       "limit on output.",
	.effect = TOOL_READS,
	.handler = handle_capabilities,
};
