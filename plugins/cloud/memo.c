#include "plugins/cloud/memo.h"

#include <pthread.h>

#define ENTRIES_MAX 16384

/* By id, each as its JSON text, because threads cannot share a tree. */
static json_object *entries;
static pthread_mutex_t entries_lock = PTHREAD_MUTEX_INITIALIZER;

static json_object *
look_up(const char *id)
{
	struct js_bytes text = js_as_bytes(js_get(entries, id));
	struct abx_error never;

	return text.len > 0 ? js_parse(text.data, text.len, &never) : NULL;
}

void
memo_merge(const char *id, json_object *consumed)
{
	auto_json json_object *news = consumed;

	pthread_mutex_lock(&entries_lock);
	auto_json json_object *entry = look_up(id) ?: js_object();
	js_foreach_member (member, news)
		js_set(entry, JS_REF(member.key, member.value));
	if (js_count(entries) >= ENTRIES_MAX)
		js_release(&entries);
	entries = js_set_members(entries, JS_MEMBERS(JS_STR(id, js_print(entry, NULL))));
	pthread_mutex_unlock(&entries_lock);
}

json_object *
memo_get(const char *id)
{
	pthread_mutex_lock(&entries_lock);
	json_object *entry = look_up(id);
	pthread_mutex_unlock(&entries_lock);
	return entry;
}

void
memo_forget(const char *id)
{
	pthread_mutex_lock(&entries_lock);
	if (entries != NULL)
		js_remove(entries, id);
	pthread_mutex_unlock(&entries_lock);
}
