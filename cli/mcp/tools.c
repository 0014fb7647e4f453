#include "cli/mcp/tools.h"

#include "cli/mcp/fleet.h"
#include "engine/manifest/schema.h"

#define CHECK_ALLOWANCE MIB

static const struct tool *const tools[] = { &tool_run_command, &tool_run_code, &tool_read_file, &tool_write_file,
	&tool_list_files, &tool_upload_file, &tool_download_file, &tool_start_task, &tool_get_task, &tool_cancel_task,
	&tool_create_sandbox, &tool_list_sandboxes, &tool_get_sandbox, &tool_verify_sandbox, &tool_set_sandbox_timeout,
	&tool_retain_sandbox, &tool_kill_sandbox, &tool_get_capabilities };

static const struct parameter sandbox_parameter = PARAMETER("sandbox_id", "string", "Default: the newest sandbox");

const struct tool *
tools_find(const char *name)
{
	for (size_t i = 0; i < countof(tools); i++)
		if (streq(tools[i]->name, name))
			return tools[i];
	return NULL;
}

static void
add_parameter(json_object *schema, const struct parameter *parameter)
{
	json_object *property =
	    js_object(JS_STR("type", parameter->type), JS_STR("description", parameter->description));

	if (streq(parameter->type, "integer"))
		js_set(property, JS_INT("minimum", parameter->min));
	if (parameter->max != 0)
		js_set(property, JS_INT("maximum", parameter->max));
	if (parameter->choices != NULL)
		js_set(property, JS_OWN("enum", js_strings(parameter->choices)));
	if (streq(parameter->type, "object"))
		js_set(property, JS_OWN("additionalProperties", js_object(JS_STR("type", "string"))));
	if (parameter->required)
		js_append(js_get(schema, "required"), js_string(parameter->name));
	js_set(js_get(schema, "properties"), JS_OWN(parameter->name, property));
}

static json_object *
input_schema(const struct tool *tool)
{
	json_object *schema = js_object(JS_STR("type", "object"), JS_OWN("properties", js_object()),
	    JS_BOOL("additionalProperties", false), JS_OWN("required", js_array()));

	for (const struct parameter *each = tool->parameters; each != NULL && each->name != NULL; each++)
		add_parameter(schema, each);
	if (tool->target != TOOL_NO_SANDBOX)
		add_parameter(schema, &sandbox_parameter);
	return schema;
}

static json_object *
describe(const struct tool *tool)
{
	json_object *hints =
	    js_object(JS_STR("title", tool->title), JS_BOOL("readOnlyHint", tool->effect == TOOL_READS),
		JS_BOOL("destructiveHint", tool->effect == TOOL_MAY_DESTROY),
		JS_BOOL("openWorldHint", tool->runs_programs));

	return js_object(JS_STR("name", tool->name), JS_STR("title", tool->title),
	    JS_STR("description", tool->description), JS_OWN("inputSchema", input_schema(tool)),
	    JS_OWN("annotations", hints));
}

json_object *
tools_describe(const struct mcp_options *options)
{
	json_object *list = js_array();

	for (size_t i = 0; i < countof(tools); i++)
		if (!tools[i]->needs_folder || options->folder != NULL)
			js_append(list, describe(tools[i]));
	return list;
}

struct tool_call
tools_prepare(const struct mcp_options *options, const struct tool *tool, json_object *arguments)
{
	struct tool_call call = { options, tool, js_object(), connection_borrow(&options->provider),
		.content = js_array() };

	/* Some models write null for each argument that they leave out. */
	js_foreach_member (argument, arguments)
		js_set(call.arguments, JS_OPTIONAL(JS_REF(argument.key, argument.value)));
	return call;
}

static int
select_sandbox(struct tool_call *call, struct abx_error *err)
{
	auto_free char *prefix = xformat("%s:", call->connection.provider);
	const char *id = NULL;

	if (js_read(call->arguments, err, JS_FIELD("sandbox_id", &id)) < 0)
		return -1;
	if (!is_set(id))
		return fleet_select_newest(&call->connection, call->tool->target == TOOL_ANY_SANDBOX, err);
	connection_select(&call->connection, id + (has_prefix(id, prefix) ? strlen(prefix) : 0));
	return 0;
}

static int
run(struct tool_call *call, struct abx_error *err)
{
	const struct tool *tool = call->tool;
	auto_json json_object *schema = input_schema(tool);

	if (tool->needs_folder && call->options->folder == NULL) {
		error_set(err, ABX_CONFIG, "the user has opened no folder of their machine to this server");
		return error_suggest(err, "They can, with `abx mcp start --folder DIR`.");
	}
	if (schema_validate(schema, call->arguments, "arguments", CHECK_ALLOWANCE, err) < 0 ||
	    (tool->target != TOOL_NO_SANDBOX && select_sandbox(call, err) < 0))
		return -1;
	return tool->handler(call, err);
}

void
tools_run(struct tool_call *call)
{
	struct abx_error err;

	if (run(call, &err) == 0)
		return;
	if (err.code == ABX_NO_SANDBOX && call->connection.sandbox_id != NULL &&
	    fleet_forget(call->connection.sandbox_id))
		error_suggest(
		    &err, "Its files and variables are lost. A call without sandbox_id gets another sandbox.");
	call_say_error(call, &err);
}
