#include "engine/api/census.h"

#include "engine/state/quota.h"
#include "engine/state/record.h"
#include "engine/state/roster.h"

#define PAGE_SIZE 1000
#define PAGES_MAX 1000

struct census {
	json_object *counted; /* before the first page, so that no page can be too old to have one of them */
	json_object *listed;
	int pages;
};

static void
census_release(void *state)
{
	struct census *census = state;

	js_release(&census->counted);
	js_release(&census->listed);
}

static op_done_fn on_page;

static void
ask_for_page(struct request *req, const char *cursor)
{
	request_call(
	    req, "sandbox.list", js_object(JS_INT("limit", PAGE_SIZE), JS_OPTIONAL(JS_STR("cursor", cursor))), on_page);
}

/* Unless the list is whole, the count stands. */
static void
on_page(json_object *result, const struct abx_error *err, void *arg)
{
	struct request *req = arg;
	struct census *census = req->state;
	struct abx_error fault;
	auto_json json_object *page = err == NULL ? record_sandbox_page(result, census->listed, &fault) : NULL;
	const char *cursor = js_as_string(js_get(result, "next"));

	if (page != NULL && is_set(cursor) && ++census->pages < PAGES_MAX) {
		ask_for_page(req, cursor);
		return;
	}
	if (page != NULL && !is_set(cursor))
		roster_discount(req->account, census->counted, census->listed);
	request_run(req);
}

static void
on_child(json_object *, const struct abx_error *err, void *arg)
{
	if (err == NULL)
		ask_for_page(arg, NULL);
	else
		on_page(NULL, err, arg);
}

bool
census_if_full(struct request *req, int64_t count)
{
	if (req->state_free == census_release || quota_has_room(count))
		return false;

	struct census *census = request_new_state(req, sizeof(*census), census_release);
	census->counted = roster_counted(req->account);
	census->listed = js_object();
	if (js_count(census->counted) == 0)
		return false;
	if (req->child == NULL)
		req->child = child_ref(req->account->child);
	child_await(req->child, &req->op, on_child, req);
	return true;
}
