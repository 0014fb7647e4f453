#include "cli/e2b/fault.h"

char *
fault_message(const struct abx_error *err)
{
	return xformat("%s%s%s", err->msg, is_set(err->suggestion) ? ". " : "", err->suggestion);
}

int
fault_status(const struct abx_error *err)
{
	switch (err->code) {
	case ABX_CONFLICT:
		return 409;
	case ABX_PERMISSION:
		return 403;
	case ABX_PROCESS:
		return 400;
	case ABX_COMMAND_TIMEOUT:
		return 504;
	default:
		return error_kinds[err->code].http_status;
	}
}

json_object *
fault_connect(const struct abx_error *err, const char *message, int *ret_status)
{
	static const struct {
		int status;
		const char *code;
	} codes[] = {
		{ 400, "invalid_argument" },
		{ 401, "unauthenticated" },
		{ 403, "permission_denied" },
		{ 404, "not_found" },
		{ 409, "already_exists" },
		{ 413, "invalid_argument" },
		{ 429, "resource_exhausted" },
		{ 501, "unimplemented" },
		{ 504, "deadline_exceeded" },
	};
	const char *code = "internal";

	*ret_status = fault_status(err);
	for (size_t i = 0; i < countof(codes); i++)
		if (codes[i].status == *ret_status)
			code = codes[i].code;
	return js_object(JS_STR("code", code), JS_STR("message", message));
}

json_object *
fault_gone(const char *message)
{
	/* The SDKs look for these words. */
	auto_free char *text = xformat("The sandbox was not found: %s", message);

	return js_object(JS_INT("code", 502), JS_STR("message", text));
}
