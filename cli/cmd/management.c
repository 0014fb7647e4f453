/* abx provider command list, info and run.  Only running needs the engine. */
#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/input.h"
#include "cli/output.h"
#include "cli/table.h"
#include "engine/manifest/descriptor.h"

#define INPUT_FILE_MAX (16 * MIB) /* the engine's limit is on the compact form */

static int
handle_list(struct invocation *inv, struct abx_error *err)
{
	auto_plugin struct plugin *plugin = catalog_get_intact(operand(inv, 0), err);
	auto_json json_object *rows = js_array();

	if (plugin == NULL)
		return -1;
	js_foreach (descriptor, plugin->manifest->descriptors)
		js_append(rows,
		    output.json ? js_ref(descriptor)
				: js_object(JS_REF("Command", js_get(descriptor, "id")),
				      JS_REF("Effect", js_get(descriptor, "effect")),
				      JS_REF("Description", js_get(descriptor, "description"))));
	if (js_count(rows) == 0 && !output.json)
		output_notice("the provider %s has no management commands", plugin->manifest->id);
	table_print(rows, NULL);
	return 0;
}

static int
handle_info(struct invocation *inv, struct abx_error *err)
{
	auto_plugin struct plugin *plugin = catalog_get_intact(operand(inv, 0), err);
	json_object *descriptor = plugin != NULL ? descriptor_find(plugin->manifest, operand(inv, 1), err) : NULL;

	if (descriptor == NULL)
		return -1;
	output_json(descriptor);
	return 0;
}

static json_object *
parse_input(const char *text, const char *origin, struct abx_error *err)
{
	json_object *input = js_parse(text, strlen(text), err);

	if (input == NULL) {
		error_recode(err, ABX_CONFIG, "%s", origin);
		error_suggest(err, "Give one JSON object in UTF-8, such as {\"name\": \"data\"}.");
	}
	return input;
}

static json_object *
read_input(struct invocation *inv, struct abx_error *err)
{
	const char *given = flag_text(inv, "input", "{}"), *file = flag_text(inv, "input-file", NULL);

	if (file == NULL)
		return parse_input(given, "--input", err);
	if (flag_given(inv, "input")) {
		error_set(err, ABX_BAD_VALUE, "give --input or --input-file, not both");
		invocation_misuse(inv, err);
		return NULL;
	}

	auto_free char *text = input_text(file, INPUT_FILE_MAX, ABX_CONFIG, err);
	return text != NULL ? parse_input(text, file, err) : NULL;
}

/* A result may be any JSON value, and only objects can be parsed: it is read as a member of one. */
static int
print_result(struct exchange *exchange, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };
	const void *bytes;
	ssize_t len;

	buf_add_text(&text, "{\"result\":");
	while ((len = exchange_read(exchange, &bytes, err)) > 0)
		buf_add(&text, bytes, len);
	buf_add_text(&text, "}");

	auto_json json_object *answer = len == 0 ? js_parse(text.data, text.len, err) : NULL;
	if (answer == NULL)
		return -1;
	output_json(js_get(answer, "result"));
	return 0;
}

static int
run(struct invocation *inv, const struct connection *connection, const char *command, struct abx_error *err)
{
	json_object *descriptor = descriptor_find(connection->plugin->manifest, command, err);
	auto_json json_object *input = descriptor != NULL ? read_input(inv, err) : NULL;

	/* Nobody should be asked about a command that cannot run. */
	if (input == NULL || descriptor_check_input(descriptor, input, err) < 0)
		return -1;

	bool mutates = descriptor_needs_confirmation(descriptor);
	auto_free char *question = xformat("Run %s on %s, with the effect \"%s\"?", command, connection->provider,
	    js_as_string(js_get(descriptor, "effect")));
	if (mutates && !flag_given(inv, "yes") && output_confirm(question, err) < 0)
		return -1;

	auto_free char *route = xformat("/providers/%s/commands/%s", connection->provider, command);
	auto_json json_object *body = js_object(JS_REF("input", input), JS_BOOL("confirm", mutates));
	auto_exchange struct exchange *exchange = exchange_open(connection, err, "POST", route, .body = body);
	return exchange == NULL ? -1 : print_result(exchange, err);
}

static int
handle_run_named(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	const char *provider = operand(inv, 0), *flagged = flag_text(inv, "provider", provider);

	if (!streq(flagged, provider))
		return error_set(err, ABX_MISMATCH, "%s is one provider, and --provider %s another", provider, flagged);
	if (connection_open_provider(&connection, provider, flag_value(inv, "opt"), err) < 0)
		return -1;
	return run(inv, &connection, operand(inv, 1), err);
}

static int
handle_run_chosen(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };

	return connection_open(&connection, inv, NULL, err) < 0 ? -1 : run(inv, &connection, operand(inv, 0), err);
}

#define RUN_DETAILS "A command that writes or deletes asks first. It is sent once, and never repeated."

static const struct flag run_flags[] = {
	FLAG("input", 0, FLAG_TEXT, "JSON", "The command's input (default: {})"),
	FLAG("input-file", 0, FLAG_TEXT, "FILE", "Read the input from a file; - is stdin"),
	YES_FLAG,
	{ 0 },
};

static const struct command command_list = { "list", "List a provider's management commands", OPERANDS("PROVIDER", 1),
	.handler = handle_list };

static const struct command command_info = { "info", "Show a command's effect and schemas",
	OPERANDS("PROVIDER COMMAND", 2), .handler = handle_info };

static const struct command command_run = { "run", "Run a management command", RUN_DETAILS,
	OPERANDS("PROVIDER COMMAND", 2), .flags = run_flags, .handler = handle_run_named };

const struct command cmd_management_run = { "run", "Run a management command of the chosen provider", RUN_DETAILS,
	OPERANDS("COMMAND", 1), .flags = run_flags, .handler = handle_run_chosen };

const struct command cmd_management = {
	.name = "command",
	.summary = "Manage a provider's own resources, such as volumes",
	.subcommands = SUBCOMMANDS(&command_list, &command_info, &command_run),
};
