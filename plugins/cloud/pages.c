#include "plugins/cloud/pages.h"

#define PAGES_MAX 1000

static struct cloud_pair *
query_with(const struct cloud_pair *query, struct cloud_pair more)
{
	size_t count = 0;

	while (query != NULL && query[count].name != NULL)
		count++;

	struct cloud_pair *longer = xalloc((count + 2) * sizeof(*longer));
	for (size_t i = 0; i < count; i++)
		longer[i] = query[i];
	longer[count] = more;
	return longer;
}

json_object *
cloud_page(const struct cloud *cloud, const struct cloud_request *request, const struct cloud_paging *paging,
    char **cursor, struct abx_error *err)
{
	auto_reply struct cloud_reply reply = { 0 };
	auto_free char *asked = take(cursor);
	auto_free struct cloud_pair *query = query_with(request->query, CLOUD_PAIR(paging->parameter, asked));
	struct cloud_request paged = *request;

	paged.query = query;
	paged.reply = request->reply ?: &reply;

	auto_json json_object *answer = cloud_json(cloud, &paged, err);
	if (answer == NULL)
		return NULL;

	json_object *items = cloud_member(answer, paging->items);
	json_object *member = paging->next_member != NULL ? cloud_member(answer, paging->next_member) : NULL;
	const char *next = member != NULL ? js_as_text(member) : NULL;
	if (paging->next_header != NULL)
		next = cloud_header(paged.reply, paging->next_header);

	/* Go writes an empty list as null, which cloud_json gives as {}. */
	if (paging->items == NULL && js_count(answer) == 0)
		return js_array();
	if (!js_is(items, json_type_array))
		error_set(err, ABX_PROVIDER, "the answer of %s holds no list", cloud->name);
	else if (next != NULL && asked != NULL && streq(next, asked))
		error_set(err, ABX_PROVIDER, "%s gives the same page again", cloud->name);
	else {
		*cursor = is_set(next) ? xstrdup(next) : NULL;
		return js_ref(items);
	}
	return NULL;
}

json_object *
cloud_all_pages(const struct cloud *cloud, const struct cloud_request *request, const struct cloud_paging *paging,
    struct abx_error *err)
{
	auto_json json_object *all = js_array();
	auto_free char *cursor = NULL;

	for (int page = 0; page < PAGES_MAX; page++) {
		auto_json json_object *items = cloud_page(cloud, request, paging, &cursor, err);

		if (items == NULL)
			return NULL;
		js_foreach (item, items)
			js_append(all, js_ref(item));
		if (cursor == NULL)
			return take(&all);
	}
	error_set(err, ABX_PROVIDER, "the list of %s has over %d pages", cloud->name, PAGES_MAX);
	return NULL;
}
