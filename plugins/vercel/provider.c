/* Vercel Sandbox: the life of its sandboxes, and their ports. */
#include <inttypes.h>
#include <pthread.h>

#include "epp/text.h"
#include "plugins/cloud/absence.h"
#include "plugins/cloud/lifecycle.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/pages.h"
#include "plugins/cloud/params.h"
#include "plugins/vercel/api.h"
#include "plugins/vercel/session.h"
#include "plugins/vercel/snapshots.h"

#define MIB_PER_CPU 2048
#define PORTS_MAX 15
#define PORT_MIN 1024
#define SLACK_MS 2000 /* two deadlines so close are the same */

static int64_t ports[PORTS_MAX];
static size_t port_count;
static const char *region;
static bool blocks_network;

static int
configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	auto_free char *list = xstrdup(cloud_text(config, "ports"));

	for (char *rest = list, *word; (word = strsep(&rest, ", ")) != NULL;) {
		if (!is_set(word))
			continue;
		if (port_count == PORTS_MAX || !text_to_int(word, &ports[port_count]) || ports[port_count] < PORT_MIN ||
		    ports[port_count++] > UINT16_MAX)
			return error_set(err, ABX_CONFIG, "ports must be at most %d numbers from %d to %d", PORTS_MAX,
			    PORT_MIN, UINT16_MAX);
	}
	region = is_set(cloud_text(config, "region")) ? xstrdup(cloud_text(config, "region")) : NULL;
	blocks_network = streq(cloud_text(config, "network"), "none");
	return api_configure(config, data_dir, err);
}

static json_object *
time_of(json_object *epoch_ms)
{
	return js_is_number(epoch_ms) ? js_string(iso_time_format((int64_t)js_as_number(epoch_ms)).text) : NULL;
}

static json_object *
convert(json_object *sandbox)
{
	return js_object(JS_REF("sandbox_id", js_get(sandbox, "name")),
	    JS_REF("template", js_get(sandbox, "image") ?: js_get(sandbox, "runtime")),
	    JS_STR("status", api_status_of(sandbox)), JS_REF("region", js_get(sandbox, "region")),
	    JS_REF("metadata", js_get(sandbox, "tags")), JS_OWN("created_at", time_of(js_get(sandbox, "createdAt"))),
	    JS_OWN("expires_at", time_of(js_get(sandbox, "expiresAt"))), JS_REF("cpu", js_get(sandbox, "vcpus")),
	    JS_REF("memory", js_get(sandbox, "memory")));
}

static json_object *
record_of(json_object *box)
{
	json_object *record = convert(js_get(box, "sandbox"));

	if (api_has_status(box, "running"))
		js_set(record, JS_STR("expires_at", iso_time_format(api_deadline_ms(box)).text));
	return record;
}

static json_object *
describe(const struct wish *wish, struct abx_error *err)
{
	int64_t cpu = wish->cpu ?: wish->memory_mib / MIB_PER_CPU ?: (int64_t)js_as_number(js_get(wish->notes, "cpu"));
	auto_buf struct buf names = { 0 };

	if (is_set(wish->gpu) || wish->disk_mib != 0) {
		error_set(err, ABX_UNSUPPORTED, "Vercel cannot set \"%s\"", wish->disk_mib != 0 ? "disk" : "gpu");
		return NULL;
	}
	if (wish->memory_mib != 0 && wish->memory_mib != cpu * MIB_PER_CPU) {
		error_set(err, ABX_UNSUPPORTED, "on Vercel \"memory\" is %d for each \"cpu\"", MIB_PER_CPU);
		return NULL;
	}

	json_object *env = js_copy(wish->envs), *declared = js_array();
	js_foreach_member (variable, wish->envs)
		buf_printf(&names, "%s ", variable.key);
	if (names.len > 0)
		js_set(env, JS_STR(SESSION_ENV_NAMES, buf_text(&names)));
	for (size_t i = 0; i < port_count; i++)
		js_append(declared, js_int(ports[i]));

	json_object *body = js_object(JS_STR("projectId", api_project), JS_STR("name", wish->name),
	    JS_INT("timeout", wish->timeout_s * 1000), JS_BOOL("persistent", false), JS_OWN("env", env),
	    JS_OWN("ports", declared), JS_OWN("tags", js_copy(wish->metadata)),
	    JS_OPTIONAL(JS_STR("image", wish->template)), JS_OPTIONAL(JS_STR("region", region)));
	if (blocks_network || wish->was_offline)
		js_set(body, JS_OWN("networkPolicy", js_object(JS_STR("mode", "deny-all"))));
	if (cpu != 0)
		js_set(body, JS_OWN("resources", js_object(JS_INT("vcpus", cpu))));
	if (wish->checkpoint != NULL)
		js_set(body,
		    JS_OWN("source", js_object(JS_STR("type", "snapshot"), JS_STR("snapshotId", wish->checkpoint))));
	return body;
}

static int
discard(const char *name, struct abx_error *err)
{
	auto_json json_object *answer = cloud_json(&api,
	    &(struct cloud_request){ "DELETE", "/v2/sandboxes/{}", CLOUD_ARGS(name),
		API_QUERY(CLOUD_PAIR("projectId", api_project)), .silence_ms = API_SLOW_MS,
		.not_found = ABX_NO_SANDBOX },
	    err);

	memo_forget(name);
	snapshots_drop_pause(js_get(answer, "sandbox"));
	return answer != NULL || err->code == ABX_NO_SANDBOX ? 0 : -1;
}

static json_object *
order(const struct wish *wish, json_object *body, struct epp_call *call, struct abx_error *err)
{
	const struct cloud_request request = { "POST", "/v3/sandboxes", .query = API_QUERY(), .json = body,
		.silence_ms = API_SLOW_MS };
	auto_json json_object *box = api_settle(cloud_json(&api, &request, err), call, err);

	if (box != NULL) {
		memo_set(wish->name, JS_REF("session", cloud_member(box, "session.id")));
		return record_of(box);
	}
	if (err->code == ABX_NO_RESOURCE &&
	    strcasestr(err->msg, wish->checkpoint != NULL ? "snapshot" : "image") != NULL)
		err->code = ABX_NO_TEMPLATE;
	return NULL;
}

static json_object *
fetch(const char *name, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *box = api_fetch(name, false, call, err);

	return box != NULL ? record_of(box) : NULL;
}

static json_object *
page(char **cursor, struct epp_call *call, struct abx_error *err)
{
	const struct cloud_request request = { "GET", "/v2/sandboxes",
		.query = API_QUERY(CLOUD_PAIR("project", api_project), CLOUD_PAIR("limit", "50")), .call = call };

	return cloud_page(&api, &request, &API_PAGING("sandboxes"), cursor, err);
}

static bool
has_ended(json_object *sandbox)
{
	return streq(api_status_of(sandbox), "stopped");
}

const struct lifecycle lifecycle = { &api, describe, order, fetch, discard, page, has_ended, convert };

static json_object *
fetch_box(struct epp_call *call, struct abx_error *err)
{
	return api_fetch(cloud_text(call->params, "sandbox_id"), false, call, err);
}

/* Vercel only adds time.  So the call is sent once, and after a failure the record says whether it counted. */
static int
move_deadline(int64_t wanted_ms, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *before = fetch_box(call, err);
	int64_t missing_ms = wanted_ms - api_deadline_ms(before);
	struct abx_error second;

	if (before == NULL)
		return -1;
	if (api_has_status(before, "paused"))
		return absence_paused(cloud_text(before, "sandbox.name"), err);
	if (missing_ms < -SLACK_MS)
		return error_set(err, ABX_UNSUPPORTED, "Vercel cannot shorten a lifetime: the sandbox ends at %s",
		    iso_time_format(api_deadline_ms(before)).text);
	if (missing_ms < SLACK_MS)
		return 0;

	auto_json json_object *body = js_object(JS_INT("duration", missing_ms));
	if (cloud_send(&api,
		&(struct cloud_request){ "POST", API_SESSION "/extend-timeout",
		    CLOUD_ARGS(cloud_text(before, "session.id")), API_QUERY(), .json = body },
		err) == 0)
		return 0;

	auto_json json_object *after = fetch_box(call, &second);
	return after != NULL && api_deadline_ms(after) > wanted_ms - SLACK_MS ? 0 : -1;
}

static int
set_timeout(struct epp_call *call, struct abx_error *err)
{
	static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER; /* or two would both add their time */
	int64_t timeout_s;

	if (params_timeout(call, &timeout_s, err) < 0)
		return -1;
	pthread_mutex_lock(&one_at_a_time);
	int status = move_deadline(wall_ms() + timeout_s * 1000, call, err);
	pthread_mutex_unlock(&one_at_a_time);
	return status;
}

static int
port_url(struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *box = fetch_box(call, err);
	json_object *port = js_get(call->params, "port");

	if (box == NULL)
		return -1;
	js_foreach (route, js_get(box, "routes")) {
		if (js_as_number(js_get(route, "port")) == js_as_number(port)) {
			call->result = js_object(JS_REF("url", js_get(route, "url")));
			return 0;
		}
	}
	error_set(err, ABX_BAD_VALUE, "the port %s was not declared when the sandbox was made", js_as_text(port));
	return error_suggest(
	    err, "Create it with `--opt ports=%s`. Anyone can reach a declared port.", js_as_text(port));
}

int
main(void)
{
	static const struct epp_method methods[] = {
		LIFECYCLE_METHODS,
		{ "sandbox.set_timeout", .run = set_timeout },
		{ "sandbox.pause", .run = snapshots_pause },
		{ "sandbox.resume", .run = snapshots_resume },
		{ "ports.url", .run = port_url },
		{ "checkpoint.create", .run = snapshots_create },
		{ "checkpoint.list", .run = snapshots_list },
		{ "checkpoint.delete", .run = snapshots_delete },
		SHELL_METHODS(session_serve),
		TERMINAL_METHODS(session_serve),
		{ 0 },
	};

	epp_serve(&(struct epp_provider){ "vercel", PACKAGE_VERSION, configure, methods });
}
