#include "plugins/cloud/cloud.h"

int
cloud_doctor(const struct cloud *cloud, epp_method_fn *list, struct epp_call *call, struct abx_error *err)
{
	bool works = list(call, err) == 0;
	auto_free char *detail = works ? xformat("%s lists the sandboxes", cloud->url) : xstrdup(err->msg);
	json_object *checks = js_array();

	js_append(checks,
	    js_object(JS_STR("check", "api"), JS_STR("status", works ? "ok" : "fail"), JS_STR("detail", detail),
		JS_OPTIONAL(JS_STR("fix", works ? NULL : error_suggestion(err)))));
	js_release(&call->result);
	call->result = js_object(JS_OWN("checks", checks));
	return 0;
}
