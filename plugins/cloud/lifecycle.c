#include "plugins/cloud/lifecycle.h"

#include "plugins/cloud/params.h"

int
lifecycle_create(struct epp_call *call, struct abx_error *err)
{
	auto_wish struct wish wish = { 0 };
	auto_json json_object *body = NULL;
	struct abx_error second;

	if (wish_read(&wish, call->params, err) < 0 || (body = lifecycle.describe(&wish, err)) == NULL)
		return -1;
	if ((call->result = lifecycle.order(&wish, body, call, err)) != NULL)
		return 0;
	if (err->code != ABX_BAD_KEY && err->code != ABX_NETWORK && lifecycle.discard(wish.name, &second) < 0)
		error_suggest(err, "A sandbox %s may live until its timeout: %s", wish.name, second.msg);
	return -1;
}

int
lifecycle_get(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	return params_id(call, &id, err) < 0 || (call->result = lifecycle.fetch(id, call, err)) == NULL ? -1 : 0;
}

int
lifecycle_list(struct epp_call *call, struct abx_error *err)
{
	auto_free char *cursor = xstrdup(js_as_string(js_get(call->params, "cursor")));
	auto_json json_object *items = lifecycle.page(&cursor, call, err);

	if (items == NULL)
		return -1;

	json_object *records = js_array();
	js_foreach (item, items)
		if (!lifecycle.has_ended(item))
			js_append(records, lifecycle.convert(item));
	call->result = js_object(JS_OWN("sandboxes", records), JS_OPTIONAL(JS_STR("next", cursor)));
	return 0;
}

int
lifecycle_kill(struct epp_call *call, struct abx_error *err)
{
	const char *id;

	return params_id(call, &id, err) < 0 ? -1 : lifecycle.discard(id, err);
}

int
lifecycle_doctor(struct epp_call *call, struct abx_error *err)
{
	return cloud_doctor(lifecycle.api, lifecycle_list, call, err);
}
