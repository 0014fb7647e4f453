#include "plugins/cloud/wish.h"

#include "plugins/cloud/notes.h"

int
wish_read(struct wish *wish, json_object *params, struct abx_error *err)
{
	json_object *envs = NULL;
	double cpu = 0;

	*wish = (struct wish){ WISH_NAME_PREFIX, .timeout_s = EPP_LIFETIME_DEFAULT_S };
	random_name(wish->name + strlen(WISH_NAME_PREFIX), sizeof(wish->name) - strlen(WISH_NAME_PREFIX));
	if (js_read(params, err, JS_FIELD("template", &wish->template), JS_FIELD("checkpoint", &wish->checkpoint),
		JS_FIELD("timeout", &wish->timeout_s, .min = 1, .max = INT32_MAX), JS_FIELD("gpu", &wish->gpu),
		JS_FIELD("cpu", &cpu, .max = INT32_MAX), JS_FIELD("memory", &wish->memory_mib, .min = 1),
		JS_FIELD("disk", &wish->disk_mib, .min = 1),
		JS_FIELD("metadata", &wish->metadata, .shape = JS_STRING_MAP),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT)) < 0)
		return -1;
	wish->cpu = (int64_t)cpu;
	if ((double)wish->cpu != cpu)
		return error_set(err, ABX_UNSUPPORTED, "\"cpu\" must be a whole number of cores here");
	if (wish->checkpoint != NULL || !is_set(wish->template) || streq(wish->template, "base"))
		wish->template = NULL;
	if (wish->checkpoint != NULL && (wish->notes = notes_load(wish->checkpoint, err)) == NULL)
		return -1;
	wish->was_offline = js_is_bool(js_get(wish->notes, "offline"), true);
	wish->envs = js_copy(js_get(wish->notes, "envs"));
	js_foreach_member (variable, envs)
		js_set(wish->envs, JS_REF(variable.key, variable.value));
	return 0;
}

void
wish_release(struct wish *wish)
{
	js_release(&wish->envs);
	js_release(&wish->notes);
}
