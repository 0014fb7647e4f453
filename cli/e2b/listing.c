/* Listing sandboxes. */
#include "cli/e2b/page.h"
#include "cli/e2b/records.h"
#include "cli/e2b/routes.h"

#define PAGE_SIZE 100

struct filter {
	const char *states, *metadata, *template, *started_after;
	int64_t started_after_ms;
};

static int
add_decoded(struct buf *query, const char *before, const char *text, struct abx_error *err)
{
	auto_json json_object *decoded = text != NULL ? http_decode(text, strlen(text)) : NULL;

	if (decoded == NULL)
		return error_set(err, ABX_BAD_VALUE, "\"metadata\" must be KEY=VALUE pairs in UTF-8, joined by &");

	auto_free char *escaped = http_escape(js_as_string(decoded));
	buf_printf(query, "%s%s", before, escaped);
	return 0;
}

/* The pairs are encoded twice more than the query needs: as a whole, and each key and value. */
static int
add_labels(struct buf *query, const char *metadata, struct abx_error *err)
{
	auto_json json_object *decoded = http_decode(metadata, strlen(metadata));
	auto_free char *pairs = xstrdup(js_as_text(decoded));

	for (char *rest = pairs, *value; is_set(rest) && (value = strsep(&rest, "&")) != NULL;) {
		const char *key = strsep(&value, "=");

		if (add_decoded(query, "&metadata.", key, err) < 0 || add_decoded(query, "=", value, err) < 0)
			return -1;
	}
	return 0;
}

static int
read_filter(struct call *call, struct filter *filter, struct abx_error *err)
{
	if (js_read(call->query, err, JS_FIELD("state", &filter->states), JS_FIELD("metadata", &filter->metadata),
		JS_FIELD("template", &filter->template), JS_FIELD("startedAfter", &filter->started_after)) < 0)
		return -1;
	if (list_index(JS_CHOICES("", "running", "paused", "running,paused", "paused,running"), filter->states) < 0)
		return error_set(err, ABX_BAD_VALUE, "\"state\" must be running, paused, or both with a comma");
	if (filter->started_after != NULL && !iso_time_parse(filter->started_after, &filter->started_after_ms))
		return error_set(err, ABX_BAD_VALUE, "\"startedAfter\" must be a time in ISO 8601");
	return 0;
}

static bool
passes(const struct filter *filter, json_object *info)
{
	const char *state = records_state(info);
	int64_t started_ms = 0;

	iso_time_parse(js_as_text(js_get(info, "started_at")), &started_ms);
	return state != NULL && (!is_set(filter->states) || strstr(filter->states, state) != NULL) &&
	    (filter->template == NULL || streq(filter->template, js_as_text(js_get(info, "template")))) &&
	    started_ms >= filter->started_after_ms;
}

static int
list(struct call *call, const char *default_states, int64_t page_size, struct abx_error *err)
{
	struct filter filter = { .states = default_states, .metadata = "" };
	auto_json json_object *answer = NULL, *rows = js_array();
	auto_buf struct buf query = { 0 };

	buf_add_text(&query, "limit=100000");
	if (read_filter(call, &filter, err) < 0 || add_labels(&query, filter.metadata, err) < 0 ||
	    http_call(call->engine, &answer, err, "GET", "/sandboxes", .query = buf_text(&query)) < 0)
		return -1;
	js_foreach (info, js_get(answer, "sandboxes"))
		if (passes(&filter, info))
			page_add(rows, js_as_text(js_get(info, "started_at")), js_as_text(js_get(info, "sandbox_id")),
			    records_listed(info));
	return page_reply(call, rows, page_size, err);
}

static int
handle_v1(struct call *call, struct abx_error *err)
{
	return list(call, "running", INT32_MAX, err);
}

static int
handle_v2(struct call *call, struct abx_error *err)
{
	return list(call, "", PAGE_SIZE, err);
}

const struct call_route listing_routes[] = {
	{ "GET", "/sandboxes", CALL_CONTROL, handle_v1 },
	{ "GET", "/v2/sandboxes", CALL_CONTROL, handle_v2 },
	{ 0 },
};
