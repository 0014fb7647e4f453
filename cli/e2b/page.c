#include "cli/e2b/page.h"

#include "epp/base64.h"

void
page_add(json_object *rows, const char *time, const char *id, json_object *item)
{
	auto_free char *place = xformat("%s %s", time, id);

	js_append(rows, js_object(JS_STR("place", place), JS_OWN("item", item)));
}

static const char *
place_of(json_object *row)
{
	return js_as_string(js_get(row, "place"));
}

static int
oldest_first(const void *a, const void *b)
{
	return strcmp(place_of(*(json_object *const *)a), place_of(*(json_object *const *)b));
}

static int
newest_first(const void *a, const void *b)
{
	return oldest_first(b, a);
}

int
page_reply(struct call *call, json_object *rows, int64_t default_limit, struct abx_error *err)
{
	auto_buf struct buf after = { 0 }, next = { 0 };
	const char *cursor = "", *order = "desc", *last = "";
	int64_t limit = default_limit;

	if (js_read_text(call->query, err, JS_FIELD("limit", &limit, .min = 1, .max = INT32_MAX),
		JS_FIELD("nextToken", &cursor), JS_FIELD("order", &order, .choices = JS_CHOICES("asc", "desc"))) < 0)
		return -1;
	if (!base64url_parse(&after, cursor, strlen(cursor)))
		return error_set(err, ABX_BAD_VALUE, "\"nextToken\" must be the X-Next-Token of an earlier page");

	json_object *page = js_array();
	bool rising = streq(order, "asc");
	js_sort(rows, rising ? oldest_first : newest_first);
	js_foreach (row, rows) {
		int side = strcmp(place_of(row), buf_text(&after));

		if (after.len > 0 && (rising ? side <= 0 : side >= 0))
			continue;
		if ((int64_t)js_count(page) == limit) {
			base64url_add(&next, last, strlen(last));
			break;
		}
		js_append(page, js_ref(js_get(row, "item")));
		last = place_of(row);
	}
	call_reply(call, 200, page);
	if (next.len > 0 && call->http != NULL)
		http_add_header(call->http, "X-Next-Token", buf_text(&next));
	return 0;
}
