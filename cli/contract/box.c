#include "cli/contract/box.h"

#include "cli/contract/rig.h"
#include "cli/output.h"
#include "engine/home.h"

#define CASE_LIMIT_PATIENCES 6
#define CASE_LIMIT_MIN_S 30
#define SHARED_LIFETIME_CASES 5
#define NAPS_PER_S 20

/* POSIX does not promise that sleep takes a fraction. */
#define HELPERS \
	"nap() { sleep 0.05 2>/dev/null || sleep 1; }; " \
	"await() { n=0; until [ -e $1 ]; do [ $((n += 1)) -le %d ] || return; nap; done; }"

/* Sandboxes are kept as connections that own their header and reference. */
static struct connection selected, shared, *created;
static size_t created_count;
static int64_t shared_until_ms;
static char *other_header, *cannot_create;
static bool any_asked_for, any_left;

const char *
box_run_name(void)
{
	static char name[13];

	if (name[0] == '\0')
		random_name(name, sizeof(name));
	return name;
}

int
box_case_limit_s(void)
{
	return CASE_LIMIT_MIN_S + CASE_LIMIT_PATIENCES * rig.patience_s;
}

static void
point_at(struct connection *connection, const char *sandbox_id)
{
	struct connection fresh = { .provider = rig.connection.provider,
		.header = xstrdup(other_header != NULL ? other_header : rig.connection.header) };

	if (sandbox_id != NULL)
		connection_select(&fresh, sandbox_id);
	connection_release(connection);
	*connection = fresh;
}

static struct exchange *
open_on(const struct connection *connection, const struct http_request *request)
{
	struct abx_error err;

	if (!trial_open())
		return NULL;
	trial_note("> %s %s%s%s%s%s%s %s", request->method, connection->reference != NULL ? connection->reference : "",
	    request->route, request->path != NULL ? " path=" : "", request->path != NULL ? request->path : "",
	    request->query != NULL ? " " : "", request->query != NULL ? request->query : "",
	    request->body != NULL ? js_print(request->body, NULL) : "");

	struct exchange *exchange = exchange_start(connection, request, &err);
	if (exchange == NULL)
		trial_error(&err);
	return exchange;
}

static json_object *
finish(struct exchange *consumed)
{
	auto_exchange struct exchange *exchange = consumed;
	json_object *answer = NULL;
	struct abx_error err;

	if (exchange == NULL)
		return NULL;
	if (exchange_finish(exchange, &answer, &err) < 0)
		trial_error(&err);
	else
		trial_note("< %s", js_print(answer, NULL));
	return trial_keep(answer);
}

static json_object *
send_about(const char *sandbox_id, const struct http_request *request)
{
	auto_connection struct connection connection = { 0 };

	point_at(&connection, sandbox_id);
	return finish(open_on(&connection, request));
}

static json_object *
create(struct connection *connection, json_object *members)
{
	json_object *body = BODY(JS_OWN("metadata", js_object(JS_STR(BOX_LABEL, box_run_name()))));

	js_foreach_member (member, members)
		js_set(body, JS_REF(member.key, member.value));
	any_asked_for = true;

	/* The longest grace that does not also send it after an interrupt. */
	json_object *record =
	    send_about(NULL, REQUEST("POST", "/sandboxes", .body = body, .grace_ms = GRACE_CLEANUP_MS - 1));
	if (record != NULL)
		point_at(connection, member_text(record, "sandbox_id"));
	return record;
}

void
box_adopt(const char *sandbox_id)
{
	created = xcheck(reallocarray(created, created_count + 1, sizeof(*created)));
	created[created_count] = (struct connection){ 0 };
	point_at(&created[created_count++], sandbox_id);
}

json_object *
box_create_with(json_object *members)
{
	json_object *record = create(&selected, members);

	if (record != NULL)
		box_adopt(selected.sandbox_id);
	return record;
}

static void
discard(struct connection *connection)
{
	struct abx_error err;

	if (connection->reference != NULL && http_clean_up(connection, "", &err) < 0) {
		output_notice("cannot delete %s: %s", connection->reference, err.msg);
		any_left = true;
	}
	connection_release(connection);
}

/* A provider that cannot make a plain sandbox is asked only once. */
static void
select_shared(void)
{
	int lifetime_s = SHARED_LIFETIME_CASES * box_case_limit_s();
	bool tolerant = trial.tolerant;

	if (monotonic_ms() > shared_until_ms)
		discard(&shared);
	if (shared.reference == NULL && cannot_create == NULL) {
		shared_until_ms = monotonic_ms() + (int64_t)(lifetime_s - box_case_limit_s()) * 1000;
		trial.tolerant = false;
		if (create(&shared,
			BODY(JS_INT("timeout", lifetime_s),
			    JS_OWN("envs", js_object(JS_STR(BOX_VARIABLE, "shared"))))) == NULL)
			cannot_create = xstrdup(trial.detail);
		trial.tolerant = tolerant;
	}
	CHECK(cannot_create == NULL, "no sandbox could be created: %s", cannot_create);
	trial.fundamental = cannot_create != NULL;
	point_at(&selected, shared.sandbox_id);
}

void
box_select(const char *sandbox_id)
{
	point_at(&selected, sandbox_id);
}

const struct connection *
box_connection(void)
{
	if (trial_open() && selected.reference == NULL)
		select_shared();
	return trial_open() ? &selected : NULL;
}

const char *
box_id(void)
{
	return box_connection() != NULL ? trial_format("%s", selected.sandbox_id) : "";
}

void
box_connect_with(json_object *settings)
{
	free(other_header);
	other_header = settings != NULL ? rig_header(settings) : NULL;
}

void
box_delete_unnoticed(void)
{
	json_object *settings = trial_keep(js_copy(rig.settings));
	const char *id = box_id();

	/* A variable that no manifest may ask for makes it another connection, and changes nothing else. */
	js_set(settings, JS_OWN("environment", js_copy(js_get(settings, "environment"))));
	js_set(js_get(settings, "environment"), JS_STR("ABX_CONTRACT", "1"));
	box_connect_with(settings);
	send_about(id, REQUEST("DELETE", ""));
	box_connect_with(NULL);
}

struct exchange *
box_open(const struct http_request *request)
{
	return box_connection() != NULL ? open_on(&selected, request) : NULL;
}

json_object *
box_send(const struct http_request *request)
{
	return finish(box_open(request));
}

json_object *
box_send_provider(const struct http_request *request)
{
	return send_about(NULL, request);
}

json_object *
box_list(const char *query)
{
	return js_get(send_about(NULL, REQUEST("GET", "/sandboxes", .query = query)), "sandboxes");
}

json_object *
box_script_with(const char *script, json_object *members)
{
	/* The helpers go last, so that an exchange that is cut short still shows the script. */
	const char *helped = trial_format("eval \"$1\"; %s", script);
	const char *helpers = trial_format(HELPERS, rig.patience_s * NAPS_PER_S);
	bool needs_help = strstr(script, "await") != NULL || strstr(script, "nap") != NULL;
	json_object *args = js_strings(needs_help ? JS_CHOICES("-c", helped, "sh", helpers) : JS_CHOICES("-c", script));
	json_object *body = BODY(JS_STR("cmd", "/bin/sh"), JS_OWN("args", args));

	js_foreach_member (member, members)
		js_set(body, JS_REF(member.key, member.value));
	return body;
}

const char *
box_output(const char *script)
{
	json_object *result = box_run(script);

	check_member(result, "exit_code", "0");
	return member_text(result, "stdout");
}

static void
put_bytes(struct exchange *consumed, struct js_bytes content)
{
	auto_exchange struct exchange *exchange = consumed;
	struct abx_error err;

	trial_note("> %zu bytes", content.len);
	if (exchange != NULL && content.len > 0 && exchange_write(exchange, content.data, content.len, &err) < 0)
		trial_error(&err);
	else
		finish(take(&exchange));
}

void
box_write_bytes(const char *route, const char *path, const char *query, struct js_bytes content)
{
	put_bytes(box_open(REQUEST("PUT", route, .path = path, .query = query, .streams_body = true)), content);
}

void
box_put_provider(const char *route, struct js_bytes content)
{
	put_bytes(open_on(&rig.connection, REQUEST("PUT", route, .streams_body = true)), content);
}

struct js_bytes
box_read_bytes(const char *route, const char *path)
{
	auto_exchange struct exchange *exchange = box_open(REQUEST("GET", route, .path = path));
	auto_buf struct buf content = { 0 };
	struct abx_error err;
	const void *bytes;
	ssize_t len = 0;

	while (exchange != NULL && (len = exchange_read(exchange, &bytes, &err)) > 0)
		buf_add(&content, bytes, len);
	if (exchange != NULL)
		trial_note("< %zu bytes", content.len);
	if (len < 0)
		trial_error(&err);
	return trial_keep_bytes(&content);
}

void
box_write(const char *path, const char *text)
{
	box_write_bytes("/files/content", path, NULL, TEXT_BYTES(text));
}

void
box_check_file(const char *path, struct js_bytes wanted)
{
	check_bytes(box_read_bytes("/files/content", path), wanted, path);
}

bool
box_exists(const char *path)
{
	return member_is(box_call("GET", "/files/exists", .path = path), "exists", "true");
}

void
box_end_case(void)
{
	auto_json json_object *state = NULL;
	struct abx_error err;

	while (created_count > 0)
		discard(&created[--created_count]);
	free_at(&created);
	connection_release(&selected);
	box_connect_with(NULL);
	/* One fault must not fail the cases that follow. */
	if (trial.verdict == VERDICT_FAILED && shared.reference != NULL &&
	    (http_call(&shared, &state, &err, "GET", "/running") < 0 || !member_is(state, "running", "true")))
		discard(&shared);
}

/* The home is the suite's own, so every name in it is.  Pruning ends the deletions that waited for a sandbox. */
static void
discard_checkpoints(void)
{
	auto_free char *names = home_path("names");
	auto_json json_object *listed = NULL;
	struct abx_error err;

	if (access(names, F_OK) < 0 || !rig_has(EPP_CHECKPOINTS))
		return;

	int status = http_call(&rig.connection, &listed, &err, "GET", "/checkpoints", .grace_ms = GRACE_CLEANUP_MS);
	js_foreach (checkpoint, js_get(listed, "checkpoints")) {
		auto_free char *route = xformat("/checkpoints/%s", js_as_text(js_get(checkpoint, "name")));

		status |= http_clean_up(&rig.connection, route, &err);
	}

	auto_json json_object *body = js_object();
	if ((http_call(&rig.connection, NULL, &err, "POST", "/prune", .body = body, .grace_ms = GRACE_CLEANUP_MS) |
		status) < 0) {
		output_notice("cannot delete the checkpoints: %s", err.msg);
		any_left = true;
	}
}

bool
box_end_suite(void)
{
	auto_json json_object *answer = NULL;
	struct abx_error err;

	discard(&shared);
	free_at(&cannot_create);
	/* A faulty provider may have made some that it never named. */
	if (any_asked_for)
		http_call(&rig.connection, &answer, &err, "GET", "/sandboxes", .query = BOX_LIST_ALL,
		    .grace_ms = GRACE_CLEANUP_MS);
	js_foreach (info, js_get(answer, "sandboxes")) {
		if (has_prefix(member_text(js_get(info, "metadata"), BOX_LABEL), box_run_name())) {
			point_at(&selected, member_text(info, "sandbox_id"));
			discard(&selected);
		}
	}
	discard_checkpoints();
	return !any_left;
}
