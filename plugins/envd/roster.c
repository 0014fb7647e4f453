#include "plugins/envd/roster.h"

#include "plugins/cloud/absence.h"
#include "plugins/cloud/memo.h"

/* The id and the domain become part of a host's name. */
int
roster_note(json_object *sandbox, struct abx_error *err)
{
	auto_json json_object *news = js_object();
	const char *id, *domain = NULL, *envd_url = NULL;

	if (js_read(sandbox, err, JS_FIELD("sandboxID", &id, .required = true), JS_FIELD("domain", &domain),
		JS_FIELD("envdUrl", &envd_url)) < 0 ||
	    (id[strspn(id, CONTROL_NAME_CHARACTERS)] != '\0' &&
		error_set(err, ABX_PROVIDER, "\"%.80s\" is no id", id) < 0) ||
	    (is_set(domain) && control_check_host("\"domain\"", domain, err) < 0) ||
	    (is_set(envd_url) && cloud_check_url("\"envdUrl\"", envd_url, err) < 0))
		return error_recode(err, ABX_PROVIDER, "the answer of %s", control.api.name);
	for (const char *const *key =
		 JS_CHOICES("domain", "envdUrl", "envdVersion", "envdAccessToken", "trafficAccessToken");
	     *key != NULL; key++)
		if (is_set(js_as_string(js_get(sandbox, *key))))
			js_set(news, JS_REF(*key, js_get(sandbox, *key)));
	js_set(news, JS_REF("sandboxID", js_get(sandbox, "sandboxID")),
	    JS_OPTIONAL(JS_REF(ROSTER_ENVS_MARK, js_get(js_get(sandbox, "metadata"), ROSTER_ENVS_MARK))),
	    JS_OPTIONAL(JS_REF("public", cloud_member(sandbox, "network.allowPublicTraffic"))));
	memo_merge(id, take(&news));
	return 0;
}

json_object *
roster_fetch(const char *id, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *detail =
	    control_ask(id, (struct cloud_request){ "GET", "/sandboxes/{}", .call = call }, err);

	return detail != NULL && roster_note(detail, err) == 0 ? take(&detail) : NULL;
}

int
roster_check_awake(json_object *sandbox, struct abx_error *err)
{
	return streq(cloud_text(sandbox, "state"), "paused") ? absence_paused(cloud_text(sandbox, "sandboxID"), err)
							     : 0;
}
