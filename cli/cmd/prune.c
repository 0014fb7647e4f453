/* abx prune. */
#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/output.h"
#include "cli/table.h"

struct pruning {
	json_object *body, *rows;
	bool failed;
};

static int
prune_one(const struct connection *connection, void *arg, struct abx_error *err)
{
	struct pruning *pruning = arg;
	auto_json json_object *answer = NULL;

	if (http_call(connection, &answer, err, "POST", "/prune", .body = pruning->body) < 0)
		return -1;
	js_foreach (item, js_get(answer, "items")) {
		const char *error = js_as_string(js_get(item, "error")), *outcome = "removed";

		if (js_is_bool(js_get(pruning->body, "dry_run"), true))
			outcome = "would remove";
		else if (error != NULL)
			outcome = "failed";
		else if (js_has(item, "in_use"))
			outcome = "still in use";
		pruning->failed |= error != NULL;
		js_append(pruning->rows,
		    js_object(JS_STR("Provider", connection->provider), JS_REF("Kind", js_get(item, "kind")),
			JS_REF("ID", js_get(item, "id")), JS_STR("Outcome", outcome),
			JS_REF("Reason", js_get(item, error != NULL ? "error" : "reason"))));
	}
	return 0;
}

static int
handle_prune(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *body = js_object(JS_BOOL("dry_run", flag_given(inv, "dry-run")));
	auto_json json_object *rows = js_array();
	struct pruning pruning = { body, rows, false };
	int status = connection_each(inv, prune_one, &pruning, err);

	if (status < 0)
		return -1;
	table_print(rows, status == 0 ? "Nothing to prune" : NULL);
	return status != 0 || pruning.failed;
}

const struct command cmd_prune = {
	.name = "prune",
	.summary = "Remove what abx has left behind",
	.details =
	    "That is: sandboxes made from this abx home that have outlived their timeout, snapshots that have no\n"
	    "name, and a provider's own leftovers. To end sandboxes before their time, use `abx kill`.",
	.flags = FLAGS(FLAG("dry-run", 'n', .help = "Only list it"), ALL_PROVIDERS_FLAG),
	.handler = handle_prune,
};
