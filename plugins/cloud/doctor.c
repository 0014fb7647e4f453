#include "plugins/cloud/cloud.h"

int
cloud_doctor(const struct cloud *cloud, epp_method_fn *list, struct epp_call *call, struct abx_error *err)
{
	bool works = list(call, err) == 0;
	auto_free char *success = xformat("%s lists the sandboxes", cloud->url);
	json_object *checks = js_array();

	js_append(checks, epp_check("api", success, "fail", works ? NULL : err));
	js_release(&call->result);
	call->result = js_object(JS_OWN("checks", checks));
	return 0;
}
