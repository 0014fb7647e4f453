#include "plugins/guest/page.h"

#define PAGE_MAX (EPP_LINE_MAX / 2)

/* By a key that orders them by age, which also serves as the cursor. */
static json_object *
sorted_by_age(json_object *records)
{
	auto_json json_object *keyed = js_object();

	js_foreach (record, records) {
		auto_free char *key = xformat(
		    "%s %s", js_as_text(js_get(record, "created_at")), js_as_text(js_get(record, "sandbox_id")));

		js_set(keyed, JS_REF(key, record));
	}
	return js_sorted(keyed);
}

static bool
matches(json_object *record, const char *status, json_object *metadata)
{
	js_foreach_member (wanted, metadata) {
		const char *value = js_as_string(js_get(js_get(record, "metadata"), wanted.key));

		if (value == NULL || !streq(value, js_as_text(wanted.value)))
			return false;
	}
	return status == NULL || streq(status, js_as_text(js_get(record, "status")));
}

int
page_answer(struct epp_call *call, json_object *records, struct abx_error *err)
{
	const char *status = NULL, *cursor = "";
	json_object *metadata = NULL;
	int64_t limit = INT32_MAX;
	size_t size = 0;

	if (js_read(call->params, err, JS_FIELD("limit", &limit, .min = 1), JS_FIELD("status", &status),
		JS_FIELD("metadata", &metadata, .shape = JS_STRING_MAP), JS_FIELD("cursor", &cursor)) < 0)
		return -1;

	auto_json json_object *sorted = sorted_by_age(records);
	json_object *page = js_array();
	call->result = js_object(JS_OWN("sandboxes", page));
	js_foreach_member (record, sorted) {
		if (strcmp(record.key, cursor) < 0 || !matches(record.value, status, metadata))
			continue;
		if ((int64_t)js_count(page) == limit || (size += strlen(js_print(record.value, NULL))) > PAGE_MAX) {
			js_set(call->result, JS_STR("next", record.key));
			break;
		}
		js_append(page, js_ref(record.value));
	}
	return 0;
}
