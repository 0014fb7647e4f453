/* The data plane of hybrid plugins.  It keeps nothing: each call says in "envd" where its sandbox is. */
#include "plugins/cloud/params.h"
#include "plugins/envd/envd.h"

static int
serve(struct epp_call *call, struct abx_error *err)
{
	struct envd envd = { .user = "user" };

	if (params_id(call, &envd.sandbox_id, err) < 0 ||
	    js_read(js_get(call->params, "envd"), err, JS_FIELD("url", &envd.url, .required = true),
		JS_FIELD("token", &envd.token)) < 0 ||
	    cloud_check_url("\"envd_url\"", envd.url, err) < 0)
		return error_recode(err, ABX_PROTOCOL, "the provider's record of the sandbox");
	return envd_serve(&envd, call, err);
}

int
main(void)
{
	static const struct epp_method methods[] = { ENVD_METHODS(serve), { 0 } };

	epp_serve(&(struct epp_provider){ "abx-envd", PACKAGE_VERSION, NULL, methods });
}
