#include "plugins/alicloud-express/commands.h"

#include <fcntl.h>

#include "plugins/alicloud-express/fields.h"
#include "plugins/alicloud-express/managed_key.h"
#include "plugins/alicloud-express/mounts.h"
#include "plugins/alicloud-express/pop.h"
#include "plugins/cloud/pages.h"
#include "plugins/envd/control.h"

#define UUID_LENGTH 36

/* Gives the answer, under the service's names.  request is what the table makes of input. */
typedef json_object *handler_fn(struct cloud_request request, json_object *input, struct abx_error *err);

struct command {
	const char *id;
	handler_fn *handler;
	struct {
		const char *method, *path, *action;
	} route;
	const struct field *input, *output;
};

static json_object *
manage(struct cloud_request request, json_object *, struct abx_error *err)
{
	return pop_call(request, err);
}

/* A key's value is told only once, so the file for it is made first. */
static json_object *
issue_key(struct cloud_request request, json_object *input, struct abx_error *err)
{
	const char *path = js_as_text(js_get(input, "secret_file"));

	if (path[0] != '/') {
		error_set(err, ABX_CONFIG, "\"secret_file\" must be an absolute path");
		return NULL;
	}

	auto_fd int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0) {
		error_errno(err, ABX_CONFIG, "cannot create %s", path);
		return NULL;
	}

	auto_json json_object *answer = pop_call(request, err);
	struct js_bytes value = js_as_bytes(cloud_member(answer, "apiKey.apiKeyValue"));
	if (value.len > 0 && write_all(fd, value.data, value.len) == 0 && fsync(fd) == 0)
		return take(&answer);
	if (value.len > 0)
		error_errno(err, ABX_FILE, "cannot write %s", path);
	else if (answer != NULL)
		error_set(err, ABX_PROVIDER, "the answer to %s holds no key", request.about);
	if (answer != NULL)
		error_suggest(err, "The key exists, but its value is lost. Get another with api-key.reset.");
	unlink(path);
	return NULL;
}

static json_object *
prepare_key(struct cloud_request request, json_object *input, struct abx_error *err)
{
	return managed_key_prepare(js_as_string(js_get(input, "team_id")), request.call, err);
}

static json_object *
resolve_key(struct cloud_request request, json_object *input, struct abx_error *err)
{
	return managed_key_resolve(js_as_string(js_get(input, "team_id")), request.call, err);
}

static json_object *
operate(struct cloud_request request, json_object *, struct abx_error *err)
{
	return control_ask(request.args[0], request, err);
}

static json_object *
append_mounts(struct cloud_request request, json_object *input, struct abx_error *err)
{
	return mounts_check_appended(input, err) < 0 ? NULL : operate(request, input, err);
}

static json_object *
list_snapshots(struct cloud_request request, json_object *, struct abx_error *err)
{
	auto_free char *cursor = NULL;
	json_object *items = cloud_page(&control.api, &request, &CONTROL_PAGING, &cursor, err);

	return items != NULL ? js_object(JS_OWN("snapshots", items), JS_STR("nextToken", cursor)) : NULL;
}

/* Without "secure", whoever knows the sandbox's id could run commands in it. */
static json_object *
restore_snapshot(struct cloud_request request, json_object *, struct abx_error *err)
{
	js_set(request.json, JS_BOOL("secure", true));
	return cloud_json(&control.api, &request, err);
}

/* The same route deletes a template by its name. */
static json_object *
delete_snapshot(struct cloud_request request, json_object *, struct abx_error *err)
{
	const char *id = request.args[0];

	if (strlen(id) == UUID_LENGTH && strspn(id, "0123456789abcdefABCDEF-") == UUID_LENGTH)
		return cloud_json(&control.api, &request, err);
	error_set(err, ABX_CONFIG, "\"snapshot_id\" must be a UUID, as snapshot.list shows it, and not a name");
	return NULL;
}

/* clang-format off */
#define FIELDS(...) ((const struct field[]){ __VA_ARGS__, { 0 } })

#define SEGMENT(name) { #name, .kind = FIELD_SEGMENT }
#define QUERY(name, wire) { #name, #wire, .kind = FIELD_QUERY }
#define TEXT(name, wire) { #name, #wire, .kind = FIELD_PLAIN }
#define ID TEXT
#define CHOICE(name, wire, ...) TEXT(name, wire)
#define INTEGER TEXT
#define RANGE(name, wire, ...) TEXT(name, wire)
#define LIFETIME(name) { #name, #name, .kind = FIELD_LIFETIME }
#define NUMBER TEXT
#define FLAG TEXT
#define TEXTS TEXT
#define TEXT_MAP TEXT
#define VERBATIM TEXT
#define OBJECT(name, wire, needed, ...) { #name, #wire, FIELD_OBJECT, FIELDS(__VA_ARGS__) }
#define LIST(name, wire, needed, ...) { #name, #wire, FIELD_LIST, FIELDS(__VA_ARGS__) }
#define NULLABLE(name, wire) { #name, #wire, .kind = FIELD_NULLABLE }
#define ECHO(name) { #name, .kind = FIELD_ECHO }
#define ECHO_INTEGER ECHO
#define DONE(name) { #name, .kind = FIELD_DONE }
#define SECRET_FILE { "secret_file", .kind = FIELD_LOCAL }
#define PATIENCE { "request_timeout", .kind = FIELD_LOCAL }

#define IN(needed, ...) FIELDS(__VA_ARGS__)
#define OUT FIELDS
#define ROUTE(verb, ...) { .method = verb, __VA_ARGS__ }
#define NO_ROUTE { .method = "GET" }
#define COMMAND(id, effect, english, chinese, handler, route, input, output) { id, handler, route, input, output },
/* clang-format on */

static const struct command commands[] = {
#include "plugins/alicloud-express/commands.def"
};

static int
run(const struct command *command, json_object *input, struct epp_call *call, struct abx_error *err)
{
	auto_placement struct placement placement = { 0 };
	bool has_body = streq(command->route.method, "POST") || streq(command->route.method, "PUT");
	int64_t patience_s = CONTROL_SLOW_MS / 1000;

	if (js_read(input, err, JS_FIELD("request_timeout", &patience_s)) < 0 ||
	    fields_place(&placement, command->input, input, has_body, err) < 0)
		return -1;

	const struct cloud_request request = { command->route.method, command->route.path,
		CLOUD_ARGS(placement.segment), placement.pairs, .json = placement.body, .call = call,
		.repeat = CLOUD_ONCE, .silence_ms = patience_s * 1000, .about = command->route.action };
	auto_json json_object *answer = command->handler(request, input, err);
	if (answer == NULL)
		return -1;
	call->result = fields_pick(command->output, answer, input);
	return 0;
}

int
commands_run(struct epp_call *call, struct abx_error *err)
{
	json_object *input = NULL;
	const char *id;

	if (js_read(call->params, err, JS_FIELD("command", &id, .required = true),
		JS_FIELD("input", &input, .shape = JS_OBJECT)) < 0)
		return -1;
	for (size_t i = 0; i < countof(commands); i++)
		if (streq(commands[i].id, id))
			return run(&commands[i], input, call, err);
	return error_set(err, ABX_UNSUPPORTED, "there is no command %.80s", id);
}
