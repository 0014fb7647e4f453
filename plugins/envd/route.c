#include "plugins/envd/route.h"

#include <inttypes.h>

#include "plugins/cloud/absence.h"
#include "plugins/cloud/memo.h"
#include "plugins/cloud/params.h"
#include "plugins/envd/roster.h"
#include "plugins/envd/transfer.h"

#define ENVS_PATH "/var/lib/abx/envs.json" /* not in the home, which users upload to, download and clear */
#define ENVS_VERSION 1

/* A sandbox's entry, and the struct envd that points into it. */
struct route {
	json_object *entry;
	char *url, *code_url;
	struct envd envd;
};

#define auto_route __attribute__((cleanup(route_release)))

static void
route_release(struct route *route)
{
	js_release(&route->entry);
	free_at(&route->url);
	free_at(&route->code_url);
}

static const char *
member(const struct route *route, const char *key)
{
	return js_as_string(js_get(route->entry, key));
}

static char *
port_url(const struct route *route, int64_t port)
{
	struct buf url = { 0 };

	for (const char *rest = control.port_url; *rest != '\0'; rest++) {
		if (has_prefix(rest, "{port}"))
			buf_printf(&url, "%" PRId64, port);
		else if (has_prefix(rest, "{id}"))
			buf_add_text(&url, member(route, "sandboxID"));
		else if (has_prefix(rest, "{domain}"))
			buf_add_text(&url, member(route, "domain") ?: control.domain ?: "");
		else {
			buf_add(&url, rest, 1);
			continue;
		}
		rest = strchr(rest, '}');
	}
	return buf_take(&url);
}

static int
find_route(struct route *route, const char *id, struct epp_call *call, struct abx_error *err)
{
	if ((route->entry = memo_get(id)) == NULL) {
		auto_json json_object *detail = roster_fetch(id, call, err);

		if (detail == NULL)
			return -1;
		route->entry = memo_get(js_as_string(js_get(detail, "sandboxID"))) ?: take(&detail);
	}

	bool knows_default_user = strverscmp(member(route, "envdVersion") ?: "0", "0.4.0") >= 0;
	route->url = xstrdup(member(route, "envdUrl")) ?: port_url(route, ENVD_PORT);
	route->code_url = port_url(route, ENVD_CODE_PORT);
	route->envd = (struct envd){ route->url, route->code_url, control.connect_to, member(route, "sandboxID"),
		member(route, "envdAccessToken"), member(route, "trafficAccessToken"),
		control.user
		    ?: knows_default_user ? NULL
					  : "user",
		js_get(route->entry, "envs") };
	return 0;
}

static int
load_envs(struct route *route, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };
	auto_json json_object *file = NULL;
	json_object *envs = NULL;
	int64_t version;

	if (transfer_load(&route->envd, ENVS_PATH, &text, err) < 0) {
		if (err->code != ABX_NO_FILE)
			return -1;
	} else if ((file = js_parse(buf_text(&text), text.len, err)) == NULL ||
	    js_read(file, err, JS_FIELD("version", &version, .required = true, .min = 1, .max = ENVS_VERSION),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT)) < 0) {
		error_recode(err, ABX_FILE, "the sandbox's variables in " ENVS_PATH);
		return error_suggest(err, "Mend or remove that file.");
	}
	js_set(route->entry, JS_OWN("envs", js_copy(envs)));
	route->envd.envs = js_get(route->entry, "envs");
	return 0;
}

static void
remember_envs(const struct envd *envd)
{
	memo_set(envd->sandbox_id, JS_STR("sandboxID", envd->sandbox_id), JS_REF("envs", envd->envs));
}

/* A file follows the sandbox to another machine and into its snapshots; unlike metadata, no list shows it. */
int
route_keep_envs(const char *id, json_object *envs, struct abx_error *err)
{
	auto_route struct route route = { 0 };
	struct js_bytes text;

	memo_set(id, JS_STR("sandboxID", id), JS_BOOL(ROSTER_ENVS_MARK, true));
	if (js_count(envs) == 0)
		return 0;
	if (find_route(&route, id, NULL, err) < 0 || load_envs(&route, err) < 0)
		return error_wrap(err, "cannot keep \"envs\"");
	js_foreach_member (variable, envs)
		js_set(route.envd.envs, JS_REF(variable.key, variable.value));

	auto_json json_object *file = js_object(JS_INT("version", ENVS_VERSION), JS_REF("envs", route.envd.envs));
	struct envd bare = route.envd;
	bare.envs = NULL;
	text.data = js_print(file, &text.len);
	if (transfer_save(&bare, ENVS_PATH, text, 0600, err) < 0)
		return error_wrap(err, "cannot keep \"envs\"");
	remember_envs(&route.envd);
	return 0;
}

static int
serve(struct route *route, struct epp_call *call, struct abx_error *err)
{
	if ((control.drops_envs || js_has(route->entry, ROSTER_ENVS_MARK)) && route->envd.envs == NULL &&
	    list_index(JS_CHOICES("exec.pipe", "pty.pipe", "code.run"), call->method) >= 0) {
		if (load_envs(route, err) < 0)
			return -1;
		remember_envs(&route->envd);
	}
	return envd_serve(&route->envd, call, err);
}

int
route_serve(struct epp_call *call, struct abx_error *err)
{
	auto_route struct route route = { 0 };
	struct abx_error verdict;
	const char *id;

	if (params_id(call, &id, err) < 0 || find_route(&route, id, call, err) < 0)
		return -1;
	if (serve(&route, call, err) == 0)
		return 0;
	if (!absence_may_explain(call, err))
		return -1;

	auto_json json_object *detail = roster_fetch(id, call, &verdict);
	if (detail == NULL ? verdict.code == ABX_NO_SANDBOX : roster_check_awake(detail, &verdict) < 0)
		*err = verdict;
	return -1;
}

/* Only a connect tells a private sandbox's token.  It never shortens the lifetime, but it would end a pause. */
static int
fetch_traffic_token(struct route *route, const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *detail = roster_fetch(id, call, err), *body = js_object(JS_INT("timeout", 1));
	const struct cloud_request request = { "POST", "/sandboxes/{}/connect", .json = body, .call = call };
	auto_json json_object *answer =
	    detail == NULL || roster_check_awake(detail, err) < 0 ? NULL : control_ask(id, request, err);

	route_release(route);
	return answer == NULL || roster_note(answer, err) < 0 ? -1 : find_route(route, id, call, err);
}

int
route_port_url(struct epp_call *call, struct abx_error *err)
{
	auto_route struct route route = { 0 };
	const char *id;
	int64_t port;

	if (params_id(call, &id, err) < 0 || params_port(call, &port, err) < 0 || find_route(&route, id, call, err) < 0)
		return -1;
	if (js_is_bool(js_get(route.entry, "public"), false) && route.envd.traffic_token == NULL &&
	    fetch_traffic_token(&route, id, call, err) < 0)
		return -1;

	auto_free char *url = port_url(&route, port), *digits = xformat("%" PRId64, port);
	json_object *headers = js_object(JS_OPTIONAL(JS_STR("E2b-Traffic-Access-Token", route.envd.traffic_token)));
	if (strstr(control.port_url, "{id}") == NULL)
		js_set(headers, JS_STR("E2b-Sandbox-Id", route.envd.sandbox_id), JS_STR("E2b-Sandbox-Port", digits));
	call->result = js_object(JS_STR("url", url), JS_OWN("headers", headers));
	return 0;
}
