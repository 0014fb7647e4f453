/* A provider's management commands, and the checks of its health.  None of these touches a session. */
#include "engine/api/router.h"
#include "engine/manifest/descriptor.h"
#include "epp/redact.h"

/* A segment that is no text can name nothing, and neither can the empty one. */
static const char *
segment(struct request *req, const char *name)
{
	struct abx_error ignored;
	const char *text = "";

	(void)js_read(req->path, &ignored, JS_FIELD(name, &text));
	return text;
}

static int
check_agreement(json_object *connection, const char *provider, struct abx_error *err)
{
	auto_json json_object *clean = connection_clean(connection, err);

	return clean == NULL || connection_provider(clean, provider, err) == NULL ? -1 : 0;
}

/* The path's provider, if both connections agree with it and it is intact.  The body's becomes the request's. */
static struct plugin *
find_provider(struct request *req, struct abx_error *err)
{
	const char *id = segment(req, "provider");
	json_object *in_body = NULL;

	if (js_read(req->body, err, JS_FIELD("connection", &in_body, .shape = JS_OBJECT)) < 0 ||
	    check_agreement(req->connection, id, err) < 0 || check_agreement(in_body, id, err) < 0)
		return NULL;
	if (in_body != NULL) {
		js_release(&req->connection);
		req->connection = js_ref(in_body);
	}
	return catalog_get_intact(id, err);
}

static int
handle_list(struct request *req, struct abx_error *err)
{
	auto_plugin struct plugin *plugin = find_provider(req, err);

	if (plugin == NULL)
		return -1;

	json_object *descriptors = plugin->manifest->descriptors;
	request_reply(req, 200, js_object(JS_OWN("commands", descriptors != NULL ? js_ref(descriptors) : js_array())));
	return 0;
}

/* A reference. */
static json_object *
find_command(struct request *req, struct abx_error *err)
{
	auto_plugin struct plugin *plugin = find_provider(req, err);

	return plugin == NULL ? NULL : js_ref(descriptor_find(plugin->manifest, segment(req, "command"), err));
}

static int
handle_describe(struct request *req, struct abx_error *err)
{
	json_object *descriptor = find_command(req, err);

	if (descriptor == NULL)
		return -1;
	request_reply(req, 200, descriptor);
	return 0;
}

/* The process serves this request alone, and ends with it. */
static int
start_own_child(struct request *req, op_done_fn *started, struct abx_error *err)
{
	if ((req->account = account_get(req->connection, segment(req, "provider"), err)) == NULL)
		return -1;
	req->child = child_new(&req->account->launch);
	child_await(req->child, &req->op, started, req);
	return 0;
}

struct invocation {
	json_object *descriptor, *input;
};

static void
invocation_release(void *state)
{
	struct invocation *invocation = state;

	js_release(&invocation->descriptor);
	js_release(&invocation->input);
}

static void
reply_result(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	const struct invocation *invocation = req->state;
	struct abx_error fault;

	if (err != NULL || descriptor_check_result(invocation->descriptor, result, &fault) < 0)
		request_fail(req, err != NULL ? err : &fault);
	else
		request_reply(req, 200,
		    result != NULL ? redact_json(req->account->launch.settings.secrets, result) : js_object());
}

static void
invoke(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	const struct invocation *invocation = req->state;

	if (err != NULL)
		request_fail(req, err);
	else
		request_call(req, "provider.commands.run",
		    js_object(JS_STR("command", segment(req, "command")), JS_REF("input", invocation->input)),
		    reply_result);
}

static int
check_confirmed(struct request *req, json_object *descriptor, struct abx_error *err)
{
	if (!descriptor_needs_confirmation(descriptor) || js_is_bool(js_get(req->body, "confirm"), true))
		return 0;
	error_set(err, ABX_TRUST, "%s has the effect \"%s\", and was not confirmed", segment(req, "command"),
	    js_as_string(js_get(descriptor, "effect")));
	return error_suggest(err, "Send \"confirm\": true, or pass --yes.");
}

static int
handle_invoke(struct request *req, struct abx_error *err)
{
	struct invocation *invocation = request_new_state(req, sizeof(*invocation), invocation_release);

	invocation->input = js_has(req->body, "input") ? js_ref(js_get(req->body, "input")) : js_object();
	if ((invocation->descriptor = find_command(req, err)) == NULL ||
	    check_confirmed(req, invocation->descriptor, err) < 0 ||
	    descriptor_check_input(invocation->descriptor, invocation->input, err) < 0)
		return -1;
	return start_own_child(req, invoke, err);
}

static void
reply_initialized(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	const struct manifest *manifest = req->account->manifest;

	if (err != NULL)
		request_fail(req, err);
	else
		request_reply(req, 200,
		    js_object(JS_STR("provider", manifest->id), JS_BOOL("initialized", true),
			JS_STR("version", manifest->version)));
}

static int
handle_initialize(struct request *req, struct abx_error *err)
{
	auto_plugin struct plugin *plugin = find_provider(req, err);

	return plugin == NULL ? -1 : start_own_child(req, reply_initialized, err);
}

static json_object *
convert_checks(json_object *result, struct abx_error *err)
{
	auto_json json_object *rows = js_array();
	json_object *checks;

	if (js_read(result, err, JS_FIELD("checks", &checks, .required = true, .shape = JS_ARRAY)) < 0)
		return NULL;
	js_foreach (row, checks) {
		const char *check, *status, *detail = "", *fix = NULL;

		if (js_read(row, err, JS_FIELD("check", &check, .required = true),
			JS_FIELD(
			    "status", &status, .required = true, .choices = JS_CHOICES("ok", "info", "warn", "fail")),
			JS_FIELD("detail", &detail)) < 0 ||
		    js_read(row, err, JS_FIELD("fix", &fix, .required = streq(status, "fail"))) < 0)
			return NULL;
		js_append(rows,
		    js_object(JS_STR("check", check), JS_STR("status", status), JS_STR("detail", detail),
			JS_STR("fix", fix)));
	}
	return js_object(JS_REF("checks", rows));
}

static void
reply_checks(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	auto_json json_object *redacted =
	    err == NULL ? redact_json(req->account->launch.settings.secrets, result) : NULL;

	request_answer(redacted, err, req);
}

static void
ask_for_checks(json_object *, const struct abx_error *err, void *arg)
{
	struct request *req = arg;

	if (err != NULL)
		request_fail(req, err);
	else if (req->child->capabilities & EPP_DOCTOR)
		request_call(req, "provider.doctor", js_object(), reply_checks);
	else
		request_reply(req, 200, js_object(JS_OWN("checks", js_array())));
}

static int
handle_doctor(struct request *req, struct abx_error *err)
{
	auto_plugin struct plugin *plugin = find_provider(req, err);

	return plugin == NULL ? -1 : start_own_child(req, ask_for_checks, err);
}

static int
handle_capabilities(struct request *req, struct abx_error *)
{
	uint64_t capabilities = req->child->capabilities;

	request_reply(req, 200,
	    js_object(JS_OWN("features", epp_capability_names(capabilities & EPP_FEATURES)),
		JS_OWN("extensions", epp_capability_names(capabilities & EPP_EXTENSIONS))));
	return 0;
}

const struct route provider_routes[] = {
	{ "GET", "/capabilities", ROUTE_PROVIDER, .handle = handle_capabilities },
	/* The router's own way to an account would ask for credentials before the checks of these. */
	{ "GET", "/providers/:provider/commands", ROUTE_ENGINE, .handle = handle_list },
	{ "GET", "/providers/:provider/commands/:command", ROUTE_ENGINE, .handle = handle_describe },
	{ "POST", "/providers/:provider/commands/:command", ROUTE_ENGINE, .handle = handle_invoke },
	{ "POST", "/providers/:provider/initialize", ROUTE_ENGINE, .handle = handle_initialize },
	{ "POST", "/providers/:provider/doctor", ROUTE_ENGINE, .handle = handle_doctor, .convert = convert_checks },
	{ 0 },
};
