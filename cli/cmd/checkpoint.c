/* abx checkpoint and abx sandbox fork. */
#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/named.h"
#include "cli/output.h"

static int
handle_create(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	auto_json json_object *body =
	    js_object(JS_STR("name", operand(inv, 1)), JS_BOOL("replace", flag_given(inv, "replace")));
	auto_json json_object *checkpoint = NULL;

	if (connection_open(&connection, inv, operand(inv, 0), err) < 0 ||
	    http_call(&connection, &checkpoint, err, "POST", "/checkpoints", .body = body) < 0)
		return -1;
	output_success(checkpoint, "Saved the %s of %s as the checkpoint %s",
	    js_is_bool(js_get(checkpoint, "memory"), true) ? "files and memory" : "files", connection.reference,
	    operand(inv, 1));
	return 0;
}

static int
handle_list(struct invocation *inv, struct abx_error *err)
{
	return named_list(inv, "checkpoint",
	    COLUMNS(COLUMN("Name", "name"), COLUMN("Created", "created_at"), COLUMN("Sandbox", "sandbox_id"),
		COLUMN("Memory", "memory"), SIZE_COLUMN("Size", "size")),
	    err);
}

static int
handle_remove(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };

	if (connection_open(&connection, inv, NULL, err) < 0 ||
	    named_delete(&connection, "checkpoint", operand(inv, 0), err) < 0)
		return -1;
	output_success(NULL, "Deleted the checkpoint %s", operand(inv, 0));
	return 0;
}

static int
handle_fork(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	auto_json json_object *body = js_object(JS_REF("count", flag_value(inv, "count")),
	    JS_REF("timeout", flag_value(inv, "timeout")), JS_REF("metadata", flag_value(inv, "metadata")));
	auto_json json_object *answer = NULL;
	auto_json json_object *rows = js_array();

	if (connection_open(&connection, inv, operand(inv, 0), err) < 0 ||
	    http_call(&connection, &answer, err, "POST", "/fork", .body = body) < 0)
		return -1;
	js_foreach (copy, js_get(answer, "sandboxes")) {
		connection_select(&connection, js_as_text(js_get(copy, "sandbox_id")));
		js_append(
		    rows, js_object(JS_STR("ID", connection.sandbox_id), JS_STR("provider", connection.provider)));
		if (!output.json)
			output_line("%s", connection.reference);
	}
	if (output.json)
		output_json(rows);
	return 0;
}

static const struct command checkpoint_create = {
	.name = "create",
	.summary = "Save a sandbox's state under a name",
	OPERANDS("ID NAME", 2),
	.flags = FLAGS(FLAG("replace", .help = "Replace a checkpoint of that name")),
	.handler = handle_create,
};

static const struct command checkpoint_list = { "list", "List the checkpoints", .handler = handle_list };
static const struct command checkpoint_rm = { "rm", "Delete a checkpoint; sandboxes made from it live on",
	OPERANDS("NAME", 1), .handler = handle_remove };

const struct command cmd_checkpoint = {
	.name = "checkpoint",
	.summary = "Save sandboxes, to start new ones from",
	.details = "Start from one with `abx create --checkpoint NAME` or `abx run --checkpoint NAME`.",
	.subcommands = SUBCOMMANDS(&checkpoint_create, &checkpoint_list, &checkpoint_rm),
};

const struct command cmd_fork = {
	.name = "fork",
	.summary = "Make copies of a sandbox, and print their ids",
	ID_OPERAND,
	.flags = FLAGS(FLAG("count", 'n', FLAG_INT, "N", "How many (default: 1)", .min = 1, .max = EPP_FORK_MAX),
	    FLAG("timeout", 't', FLAG_INT, "S", "Their lifetime (default: 300)", .min = 1, .max = EPP_LIFETIME_MAX_S),
	    FLAG("metadata", 'm', FLAG_PAIRS, "KEY=VALUE", "Label them, over the labels of the original")),
	.handler = handle_fork,
};
