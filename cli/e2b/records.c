#include "cli/e2b/records.h"

#include "cli/e2b/memo.h"

/* The SDKs choose their features by it.  Of this level, only the metadata of files is missing. */
#define ENVD_VERSION "0.6.4"

/* With none, the SDKs' getHost would name a host at E2B. */
#define DOMAIN "abx.invalid"

const char *
records_state(json_object *info)
{
	const char *status = js_as_text(js_get(info, "status"));

	if (streq(status, "paused"))
		return "paused";
	return streq(status, "running") || streq(status, "creating") ? "running" : NULL;
}

static json_object *
identify(json_object *info)
{
	return js_object(JS_REF("sandboxID", js_get(info, "sandbox_id")),
	    JS_REF("templateID", js_get(info, "template")), JS_STR("clientID", "abx"),
	    JS_STR("envdVersion", ENVD_VERSION));
}

static json_object *
add_access(json_object *record)
{
	auto_memo struct memo *memo = memo_get(js_as_text(js_get(record, "sandboxID")));

	js_set(record, JS_STR("envdAccessToken", memo->token.text), JS_STR("trafficAccessToken", memo->token.text),
	    JS_STR("domain", DOMAIN));
	return record;
}

json_object *
records_handle(json_object *info)
{
	return add_access(identify(info));
}

/* The SDKs insist on members that a provider need not tell. */
json_object *
records_listed(json_object *info)
{
	json_object *record = identify(info);

	js_set(record, JS_STR("state", records_state(info)), JS_REF("metadata", js_get(info, "metadata")),
	    JS_STR("startedAt", js_as_string(js_get(info, "started_at")) ?: "1970-01-01T00:00:00.000Z"),
	    JS_STR("endAt", js_as_string(js_get(info, "end_at")) ?: "9999-01-01T00:00:00.000Z"),
	    JS_OWN("cpuCount", js_ref(js_get(info, "cpu_count")) ?: js_int(0)),
	    JS_OWN("memoryMB", js_ref(js_get(info, "memory_mb")) ?: js_int(0)),
	    JS_OWN("diskSizeMB", js_ref(js_get(info, "disk_size_mb")) ?: js_int(0)), JS_NULL("pausedRetentionSeconds"),
	    JS_REF("expiresAt", streq(records_state(info), "paused") ? js_get(info, "end_at") : NULL));
	return record;
}

json_object *
records_detail(json_object *info)
{
	return add_access(records_listed(info));
}

json_object *
records_snapshot(json_object *checkpoint)
{
	const char *name = js_as_text(js_get(checkpoint, "name"));

	return js_object(JS_STR("snapshotID", name), JS_OWN("names", js_strings(JS_CHOICES(name))));
}
