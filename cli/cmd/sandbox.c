/* abx sandbox create, list, info, kill, pause and resume. */
#include "cli/sandbox.h"
#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/transfer.h"

#define LIST_LIMIT_DEFAULT 20
#define PAGE_SIZE 1000
#define LABEL_FILTER_FLAG FLAG("metadata", 'm', FLAG_PAIRS, "KEY=VALUE", "Only those with this label")

/* Text shows provider:id; JSON keeps the bare id, and add_provider follows. */
static json_object *
shown_id(const char *provider, const char *id)
{
	auto_free char *reference = xformat("%s:%s", provider, id);

	return js_string(output.json ? id : reference);
}

static json_object *
add_provider(json_object *record, const char *provider)
{
	if (output.json)
		js_set(record, JS_STR("provider", provider));
	return record;
}

static int
handle_create(struct invocation *inv, struct abx_error *err)
{
	const char *template = flag_text(inv, "template", operand(inv, 0));
	int64_t lifetime_s = flag_int(inv, "timeout", 0);
	auto_connection struct connection connection = { 0 };
	auto_strv struct strv uploads = { 0 };
	auto_json json_object *record = NULL;

	if (operand(inv, 0) != NULL && !streq(template, operand(inv, 0))) {
		error_set(err, ABX_BAD_VALUE, "two templates are named: %s and %s", operand(inv, 0), template);
		return invocation_misuse(inv, err);
	}
	if (upload_plan(&uploads, inv, err) < 0 || connection_open(&connection, inv, NULL, err) < 0 ||
	    sandbox_create(&connection, inv, template, lifetime_s, &record, err) < 0)
		return -1;
	if (upload_planned(&connection, &uploads, err) < 0 || interrupt_check(err) < 0) {
		sandbox_discard(&connection);
		return -1;
	}

	auto_json json_object *shown = js_object(JS_OWN("ID", shown_id(connection.provider, connection.sandbox_id)),
	    JS_REF("Status", js_get(record, "status")), JS_REF("Template", js_get(js_get(record, "info"), "template")),
	    JS_REF("URL", js_get(record, "url")));
	if (output.quiet && !output.json)
		output_line("%s", connection.reference);
	else
		output_record(add_provider(shown, connection.provider));
	return 0;
}

/* The query for --status and --metadata, each with a & in front. */
static char *
filter_query(const struct invocation *inv)
{
	auto_json json_object *filters = js_object(JS_OPTIONAL(JS_REF("status", flag_value(inv, "status"))));
	struct buf query = { 0 };

	js_foreach_member (label, flag_value(inv, "metadata")) {
		auto_free char *key = xformat("metadata.%s", label.key);

		js_set(filters, JS_REF(key, label.value));
	}
	js_foreach_member (filter, filters) {
		auto_free char *key = http_escape(filter.key);
		auto_free char *value = http_escape(js_as_text(filter.value));

		buf_printf(&query, "&%s=%s", key, value);
	}
	return buf_take(&query);
}

/* Append the records of at most limit sandboxes. */
static int
fetch_sandboxes(const struct connection *connection, const struct invocation *inv, size_t limit, json_object *found,
    struct abx_error *err)
{
	auto_free char *filters = filter_query(inv);

	for (size_t offset = 0; offset < limit && js_count(found) == offset; offset += PAGE_SIZE) {
		auto_free char *query =
		    xformat("limit=%zu&offset=%zu%s", min_size(limit - offset, PAGE_SIZE), offset, filters);
		auto_json json_object *page = NULL;

		if (http_call(connection, &page, err, "GET", "/sandboxes", .query = query) < 0)
			return -1;
		js_foreach (info, js_get(page, "sandboxes"))
			js_append(found, js_ref(info));
	}
	return 0;
}

struct listing {
	const struct invocation *inv;
	json_object *rows;
};

static int
add_rows(const struct connection *connection, void *arg, struct abx_error *err)
{
	const struct listing *listing = arg;
	size_t limit = flag_int(listing->inv, "limit", LIST_LIMIT_DEFAULT);
	auto_json json_object *found = js_array();

	if (fetch_sandboxes(connection, listing->inv, limit + 1, found, err) < 0)
		return -1;
	if (js_count(found) > limit)
		output_notice("%s has more than the %zu sandboxes shown; raise --limit", connection->provider, limit);
	for (size_t i = 0; i < min_size(js_count(found), limit); i++) {
		json_object *info = js_at(found, i);
		json_object *row =
		    js_object(JS_OWN("ID", shown_id(connection->provider, js_as_text(js_get(info, "sandbox_id")))),
			JS_REF("Template", js_get(info, "template")), JS_REF("Status", js_get(info, "status")),
			JS_REF("Region", js_get(info, "region")));

		js_append(listing->rows, add_provider(row, connection->provider));
	}
	return 0;
}

static int
handle_list(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *rows = js_array();
	int status = connection_each(inv, add_rows, &(struct listing){ inv, rows }, err);

	if (status < 0)
		return -1;
	if (js_count(rows) > 0 || status != 0)
		table_print(rows, NULL);
	else
		output_success(NULL, "No sandboxes found");
	return status;
}

static int
handle_info(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	auto_json json_object *record = NULL;

	if (connection_open(&connection, inv, operand(inv, 0), err) < 0 ||
	    http_call(&connection, &record, err, "POST", "/connect") < 0)
		return -1;

	json_object *info = js_get(record, "info"), *metadata = js_get(info, "metadata");
	auto_json json_object *shown = js_object(JS_OWN("ID", shown_id(connection.provider, connection.sandbox_id)),
	    JS_REF("Template", js_get(info, "template")), JS_REF("Status", js_get(info, "status")),
	    JS_REF("Region", js_get(info, "region")), JS_REF("Timeout", js_get(info, "timeout")),
	    JS_REF("URL", js_get(record, "url")), JS_OPTIONAL(JS_REF("Started", js_get(info, "started_at"))),
	    JS_OPTIONAL(JS_REF("Ends", js_get(info, "end_at"))),
	    JS_OPTIONAL(JS_REF("Metadata", js_count(metadata) > 0 ? metadata : NULL)));
	output_record(add_provider(shown, connection.provider));
	return 0;
}

static int
kill_all(const struct invocation *inv, struct connection *connection, struct abx_error *err)
{
	auto_json json_object *found = js_array();
	size_t failures = 0;

	if (fetch_sandboxes(connection, inv, SIZE_MAX, found, err) < 0)
		return -1;

	auto_free char *question = xformat("Kill all %zu %ssandboxes of %s?", js_count(found),
	    flag_given(inv, "metadata") ? "matching " : "", connection->provider);
	if (js_count(found) > 0 && !flag_given(inv, "yes") && output_confirm(question, err) < 0)
		return -1;
	js_foreach (info, found) {
		connection_select(connection, js_as_text(js_get(info, "sandbox_id")));
		if (http_call(connection, NULL, err, "DELETE", "") == 0)
			continue;
		if (interrupt_wait(0))
			return -1;
		output_notice("%s: %s", connection->reference, err->msg);
		failures++;
	}
	if (failures > 0)
		return error_set(
		    err, ABX_PROVIDER, "%zu of %zu sandboxes could not be killed", failures, js_count(found));
	output_success(NULL, "Killed %zu sandbox%s", js_count(found), js_count(found) == 1 ? "" : "es");
	return 0;
}

static int
act(struct invocation *inv, const char *route, const char *done, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };

	if (connection_open(&connection, inv, operand(inv, 0), err) < 0 ||
	    http_call(&connection, NULL, err, "POST", route) < 0)
		return -1;
	output_success(NULL, "%s %s", done, connection.reference);
	return 0;
}

static int
kill_one(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };

	if (connection_open(&connection, inv, operand(inv, 0), err) < 0)
		return -1;

	int killed = sandbox_kill(&connection, err);
	if (killed < 0)
		return -1;
	output_success(NULL, killed ? "Killed %s" : "Nothing to kill: there is no sandbox %s", connection.reference);
	return 0;
}

static int
handle_kill(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };

	if ((flag_given(inv, "all") || flag_given(inv, "metadata")) == (operand(inv, 0) != NULL)) {
		error_set(err, ABX_BAD_VALUE, "give either an ID or --all or --metadata");
		return invocation_misuse(inv, err);
	}
	if (operand(inv, 0) != NULL)
		return kill_one(inv, err);
	return connection_open(&connection, inv, NULL, err) < 0 ? -1 : kill_all(inv, &connection, err);
}

static int
handle_pause(struct invocation *inv, struct abx_error *err)
{
	return act(inv, "/pause", "Paused", err);
}

static int
handle_resume(struct invocation *inv, struct abx_error *err)
{
	return act(inv, "/resume", "Resumed", err);
}

const struct command cmd_create = {
	.name = "create",
	.summary = "Create a sandbox",
	.details = "With --quiet it prints only the id: id=$(abx create -q)",
	.operands = "[TEMPLATE]",
	.max_operands = 1,
	.flags = FLAGS(CREATE_FLAGS,
	    FLAG("timeout", 't', FLAG_INT, "S", "Its lifetime (default: 300)", .min = 1, .max = EPP_LIFETIME_MAX_S)),
	.handler = handle_create,
};

const struct command cmd_list = {
	.name = "list",
	.summary = "List sandboxes",
	.flags = FLAGS(FLAG("status", 's', FLAG_TEXT, "STATUS", "Only those with this status, such as running"),
	    FLAG("limit", 'l', FLAG_INT, "N", "At most this many of each provider (default: 20)", .min = 1),
	    LABEL_FILTER_FLAG, ALL_PROVIDERS_FLAG),
	.handler = handle_list,
};

const struct command cmd_kill = {
	.name = "kill",
	.summary = "Delete a sandbox with its files",
	.operands = "[ID]",
	.max_operands = 1,
	.flags = FLAGS(FLAG("all", .help = "Every sandbox of the provider, after asking"), LABEL_FILTER_FLAG, YES_FLAG),
	.handler = handle_kill,
};

const struct command cmd_info = { "info", "Show a sandbox", ID_OPERAND, .handler = handle_info };
const struct command cmd_pause = { "pause", "Freeze a sandbox", ID_OPERAND, .handler = handle_pause };
const struct command cmd_resume = { "resume", "Let a paused sandbox go on", ID_OPERAND, .handler = handle_resume };
