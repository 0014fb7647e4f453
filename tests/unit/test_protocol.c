#include "epp/protocol.h"
#include "tests/unit/support.h"

Test(protocol, maps_a_plain_plugins_errors)
{
	const struct {
		const char *method, *sdk_code;
		int rpc_code;
		enum abx_code code;
	} cases[] = {
		{ "exec.run", NULL, -32000, ABX_PROVIDER }, { "exec.run", NULL, -32001, ABX_AUTHENTICATION },
		{ "sandbox.get", NULL, -32002, ABX_NO_SANDBOX }, { "sandbox.kill", NULL, -32002, ABX_NO_RESOURCE },
		{ "files.read", NULL, -32002, ABX_NO_RESOURCE }, { "exec.run", NULL, -32003, ABX_UNSUPPORTED },
		{ "exec.run", NULL, -32004, ABX_QUOTA }, { "exec.run", NULL, -32005, ABX_PROVIDER_TIMEOUT },
		{ "exec.run", NULL, -32006, ABX_CONFIG }, { "exec.run", NULL, -32602, ABX_PROTOCOL },
		{ "files.read", "E4001", -32002, ABX_NO_FILE }, { "exec.run", "E3001", -32000, ABX_COMMAND_TIMEOUT },
		{ "exec.run", "TokenExchangeError", -32001, ABX_TOKEN_EXCHANGE },
		{ "sandbox.get", "E2000", -32002, ABX_NO_SANDBOX }, /* not one that is honoured */
		{ "exec.run", "E4001", -32004, ABX_QUOTA },         /* nor with this code */
	};
	struct abx_error err;

	for (size_t i = 0; i < countof(cases); i++) {
		auto_json json_object *error = js_object(JS_INT("code", cases[i].rpc_code), JS_STR("message", "why"),
		    JS_OWN("data", js_object(JS_STR("sdk_code", cases[i].sdk_code))));

		cr_assert_eq(epp_error_from_json(error, cases[i].method, &err), -1);
		assert_error(&err, cases[i].code, "why");
	}
}

Test(protocol, a_malformed_error_is_a_protocol_fault)
{
	auto_json json_object *error = parsed("{\"code\":\"-32001\",\"message\":7,\"data\":[]}");
	struct abx_error err;

	epp_error_from_json(error, "exec.run", &err);
	assert_error(&err, ABX_PROTOCOL, "no reason");
}

Test(protocol, every_error_survives_the_wire)
{
	for (enum abx_code code = 0; code < ABX_CODE_COUNT; code++) {
		struct abx_error sent, received;

		error_set(&sent, code, "100%% why");
		error_suggest(&sent, "Do %%s.");

		auto_json json_object *wire = epp_error_to_json(&sent);
		epp_error_from_json(wire, "exec.run", &received);
		assert_error(&received, code, "100% why");
		cr_assert_str_eq(received.suggestion, "Do %s.");
	}
}

Test(protocol, capabilities_match_their_names)
{
	auto_json json_object *names = js_strings(JS_CHOICES("files.archive", "from.the.future", "pty", "concurrent"));
	uint64_t capabilities = epp_capabilities_from_names(names);
	auto_json json_object *known = epp_capability_names(capabilities);

	cr_assert_eq(capabilities, EPP_PTY | EPP_CONCURRENT | EPP_FILES_ARCHIVE);
	assert_json(known, "[\"pty\",\"concurrent\",\"files.archive\"]");
}
