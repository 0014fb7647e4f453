/* abx provider engine serve, status and stop. */
#include <poll.h>
#include <sys/pidfd.h>

#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/interrupt.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "cli/table.h"
#include "engine/home.h"
#include "engine/options.h"

/* Open requests hold the engine up for --drain-timeout, and then a provider that will not go for 3 s. */
#define STOP_TIMEOUT_S 60

static int
handle_serve(struct invocation *inv, struct abx_error *err)
{
	auto_strv struct strv argv = { 0 };

	strv_push(&argv, launch_program());
	for (const struct flag *flag = inv->command->flags; flag->name != NULL; flag++) {
		if (flag_given(inv, flag->name)) {
			strv_push(&argv, xformat("--%s", flag->name));
			strv_push(&argv, xstrdup(js_as_text(flag_value(inv, flag->name))));
		}
	}
	interrupt_finish();
	execv(argv.items[0], argv.items);
	return error_errno(err, ABX_INTERNAL, "cannot run %s", argv.items[0]);
}

static void
show_children(json_object *children)
{
	auto_json json_object *rows = js_array();

	js_foreach (child, children) {
		auto_free char *memory = xformat("%.1Lf MB", js_as_number(js_get(child, "memory_bytes")) / 1e6);

		js_append(rows,
		    js_object(JS_REF("Provider", js_get(child, "provider")), JS_REF("PID", js_get(child, "pid")),
			JS_STR("Memory", memory), JS_REF("Open calls", js_get(child, "open_calls")),
			JS_REF("Restarts", js_get(child, "restarts")),
			JS_REF("Last error", js_get(child, "last_error"))));
	}
	output_line("%s", "");
	table_print(rows, NULL);
}

static int
handle_status(struct invocation *, struct abx_error *)
{
	struct engine_record record;
	auto_json json_object *health = discovery_find(&record);
	auto_json json_object *status = js_object(JS_BOOL("running", health != NULL));
	auto_json json_object *answer = NULL;
	auto_free char *file = home_path("engine.json");
	struct abx_error unknown;

	if (health != NULL)
		js_set(status, JS_INT("pid", record.pid), JS_STR("host", ENGINE_HOST), JS_INT("port", record.port),
		    JS_REF("protocol", js_get(health, "protocol")), JS_REF("version", js_get(health, "version")),
		    JS_REF("sessions", js_get(health, "sessions")), JS_STR("file", file));
	/* The Node.js engine has no such route. */
	if (health != NULL && http_call(NULL, &answer, &unknown, "GET", "/children", .engine = &record) == 0 &&
	    output.json)
		js_set(status, JS_REF("children", js_get(answer, "children")));
	if (health != NULL || output.json)
		output_record(status);
	else
		output_line("No engine is running");
	if (!output.json && js_count(js_get(answer, "children")) > 0)
		show_children(js_get(answer, "children"));
	return health == NULL;
}

static int
handle_stop(struct invocation *, struct abx_error *err)
{
	struct engine_record record;
	auto_json json_object *health = discovery_find(&record);
	/* Unlike a pid, this tells of the exit even if the engine's parent never reaps it. */
	auto_fd int process = health != NULL ? pidfd_open(record.pid, 0) : -1;

	if (health == NULL || (process < 0 && errno == ESRCH)) {
		output_success(NULL, "No engine is running");
		return 0;
	}
	if (process < 0)
		return error_errno(err, ABX_INTERNAL, "cannot watch the engine, pid %d", record.pid);
	/* The link breaks if someone else is stopping it too. */
	if (http_call(NULL, NULL, err, "POST", "/shutdown", .engine = &record) < 0 && err->code != ABX_CONNECTION)
		return -1;
	if (poll(&(struct pollfd){ .fd = process, .events = POLLIN }, 1, STOP_TIMEOUT_S * 1000) <= 0)
		return error_set(
		    err, ABX_INTERNAL, "the engine, pid %d, still runs after %d s", record.pid, STOP_TIMEOUT_S);
	output_success(NULL, "Stopped the engine, pid %d", record.pid);
	return 0;
}

#define SERVE_FLAG(name, value, help) FLAG(name, 0, FLAG_TEXT, value, help),

static const struct command engine_serve = {
	.name = "serve",
	.summary = "Run the engine in the foreground",
	.flags = (const struct flag[]){ SERVE_OPTIONS(SERVE_FLAG){ 0 } },
	.handler = handle_serve,
};

static const struct command engine_status = { "status", "Show the engine and its providers; exit 1 if none runs",
	.handler = handle_status };

static const struct command engine_stop = { "stop", "Stop the engine; sandboxes live on", .handler = handle_stop };

const struct command cmd_engine = {
	.name = "engine",
	.summary = "Run, inspect or stop the engine",
	.details = "Other commands start the engine when they need it.",
	.subcommands = SUBCOMMANDS(&engine_serve, &engine_status, &engine_stop),
};
