#include "engine/manifest/manifest.h"
#include "tests/unit/support.h"

#define HEAD "manifest_version = 1\n"
#define PROVIDER "provider = { id = 'demo', version = '1.0' }\n"
#define RUNTIME "runtime = { kind = 'exec', command = ['./run'] }\n"
#define FEATURES "features.supported = ['files.rw']\n"
#define MINIMAL HEAD PROVIDER RUNTIME FEATURES
#define CONTRACT MINIMAL "operation_contract_version = 1\n"
#define OWN_RUNTIME HEAD PROVIDER FEATURES "[runtime]\n"

TestSuite(manifest, .init = scratch_enter, .fini = scratch_leave);

static struct abx_error err;

static struct manifest *
load(const char *text)
{
	put_file(MANIFEST_NAME, 0644, text);
	return manifest_load(".", &err);
}

Test(manifest, has_defaults_and_tolerates_what_is_newer)
{
	struct manifest *manifest =
	    load(MINIMAL "extensions.supported = ['concurrent', 'later', 'pty']\nnew.key = 1\n");

	cr_assert_not_null(manifest, "%s", err.msg);
	cr_expect(streq(manifest->name, "demo") && manifest->operations == NULL);
	cr_expect(manifest->startup_timeout_ms == 10000 && manifest->call_timeout_ms == 60000);
	cr_expect_eq(manifest->capabilities, EPP_FILES | EPP_CONCURRENT);
	cr_assert_eq(manifest->warnings.count, 3);
	cr_expect_str_eq(
	    manifest->warnings.items[0], "./" MANIFEST_NAME ": line 6: \"new\" is unknown, and is skipped");
	cr_expect_not_null(
	    strstr(manifest->warnings.items[1], "line 5: [extensions]: \"supported\" holds the unknown"));
	manifest_free(manifest);
}

Test(manifest, may_be_saved_on_windows)
{
	struct manifest *manifest = load("\xef\xbb\xbfmanifest_version = 1\r\n" PROVIDER RUNTIME FEATURES);

	cr_assert_not_null(manifest, "%s", err.msg);
	manifest_free(manifest);
}

Test(manifest, errors_name_the_file_and_the_cause)
{
	const char *cases[][2] = {
		{ HEAD "= broken\n", "line 2" },
		{ PROVIDER RUNTIME FEATURES, "manifest_version" },
		{ "manifest_version = 2\n" PROVIDER RUNTIME FEATURES, "manifest_version" },
		{ HEAD PROVIDER FEATURES, "[runtime] is missing" },
		{ HEAD RUNTIME FEATURES "provider = { id = 'Demo', version = '1' }", "\"id\"" },
		{ HEAD RUNTIME FEATURES "provider = { id = 'demo', version = 'new' }", "\"version\"" },
		{ HEAD PROVIDER FEATURES "runtime = { kind = 'exec', command = [] }", "\"command\"" },
		{ HEAD PROVIDER FEATURES "runtime = { kind = 'exec', command = ['sh', './a/../../x'] }", "leaves" },
		{ HEAD PROVIDER RUNTIME "features.supported = ['teleport']", "teleport" },
		{ HEAD PROVIDER RUNTIME "features.supported = ['concurrent']", "concurrent" },
		{ CONTRACT "operations = { cli = [] }", "\"python\"" },
		{ CONTRACT "operations = { cli = ['teleport'], python = [] }", "teleport" },
		{ MINIMAL "security.env_passthrough = ['abx_token']", "reserved" },
		{ MINIMAL "security.env_passthrough = ['A=B']", "A=B" },
		{ MINIMAL "config.fields.key = { secret = true, default = 'x' }", "secret" },
		{ MINIMAL "config.fields.size = { type = 'enum' }", "choices" },
		{ MINIMAL "config = 1", "line 5: \"config\" must be" },
		{ "manifest_version = 1.0\n" PROVIDER RUNTIME FEATURES,
		    "line 1: \"manifest_version\" must be an integer" },
		{ OWN_RUNTIME "command = ['x']", "line 4: [runtime]: \"kind\" is required" },
		{ OWN_RUNTIME "kind = 'exec'\n\ncommand = ['x', '']", "line 7: [runtime]: \"command\"" },
		{ OWN_RUNTIME "kind = 'exec'\ncommand = ['run.BAT']", "Windows" },
		{ OWN_RUNTIME "kind = 'exec'\ncommand_by_arch.mips = 'x'",
		    "line 6: [runtime.command_by_arch]: \"mips\"" },
		{ OWN_RUNTIME "kind = 'node'\nentry = '../x.mjs'", "line 6: [runtime]: \"entry\"" },
		{ OWN_RUNTIME "kind = 'rest'", "[endpoint] is missing" },
		{ OWN_RUNTIME "kind = 'rest'\n[endpoint]\nbase_url = 'ftp://x'", "line 7: [endpoint]: \"base_url\"" },
		{ MINIMAL "endpoint.auth.scheme = 'basic'", "[endpoint.auth]: \"scheme\"" },
		{ MINIMAL "endpoint.derive.region = 'x'", "[endpoint.derive]: \"region\"" },
		{ MINIMAL "compat.requires.sdk = 'new'", "[compat.requires]: \"sdk\"" },
		{ CONTRACT, "[operations] is missing" },
		{ MINIMAL "operations = { cli = [], python = [] }", "\"operation_contract_version\" is required" },
		{ CONTRACT "operations = { cli = ['exec.run', 'exec.run'], python = [] }", "twice" },
		{ CONTRACT "operations = { cli = ['code.execute'], python = [] }", "[extensions]" },
		{ CONTRACT "operations = { cli = [], python = ['template.prepare'] }", "cli only" },
		{ MINIMAL "workflow.inputs = ['dream']", "dream" },
		{ MINIMAL "workflow.source_placeholders = ['<tag>']", "template.prepare" },
		{ MINIMAL "config.fields.http_timeout = {}", "own settings" },
		{ MINIMAL "[config.fields.key]\nsecret = 'yes'", "line 6: [config.fields.key]: \"secret\"" },
		{ MINIMAL "auth.any_of = [['absent']]", "absent" },
		{ MINIMAL "template.reserved_ports = [0]", "reserved_ports" },
		{ MINIMAL "[commands]\nprotocol = 'provider-commands/1'\n[[commands.entries]]\nid = 1",
		    "line 8: [[commands.entries]]: \"id\"" },
	};

	for (size_t i = 0; i < countof(cases); i++) {
		cr_assert_null(load(cases[i][0]), "%s", cases[i][0]);
		assert_error(&err, ABX_MANIFEST, MANIFEST_NAME);
		assert_error(&err, ABX_MANIFEST, cases[i][1]);
	}
}

Test(manifest, may_need_another_version)
{
	cr_assert_null(load(MINIMAL "compat.requires.cli = '>=999'"));
	assert_error(&err, ABX_VERSION, ">=999");
	cr_assert_null(load(MINIMAL "compat.protocol = 'epp/2'"));
	assert_error(&err, ABX_VERSION, "epp/2");
	cr_assert_null(load(OWN_RUNTIME "kind = 'exec'\ncommand_by_arch.vax = ['./run']"));
	assert_error(&err, ABX_VERSION, "this machine");
	cr_assert_null(load(OWN_RUNTIME "kind = 'exec'\ncommand = ['./run']\nplatforms = ['darwin']"));
	assert_error(&err, ABX_VERSION, "linux");
}

Test(manifest, cannot_nest_past_the_stack)
{
	auto_buf struct buf text = { 0 };

	for (int dots = 1; dots <= 120000; dots++) {
		buf_add_text(&text, "a.");
		if (dots != 10000 && dots != 120000)
			continue;

		auto_free char *deep = xformat("%sa = 1", buf_text(&text));
		cr_assert_null(load(deep));
		assert_error(&err, ABX_MANIFEST, dots == 10000 ? "manifest_version" : "more than 10000 dots");
	}
}

Test(manifest, ids_cannot_be_paths)
{
	cr_expect(manifest_id_valid("e2b") && manifest_id_valid("a-1"));
	for (const char *const *id = JS_CHOICES("", "a", "..", "a/b", "1a", "a-", "a--b", "aB"); *id != NULL; id++)
		cr_expect_not(manifest_id_valid(*id), "%s", *id);
}

Test(manifest, converts_a_value_to_its_fields_type)
{
	const char *cases[][3] = {
		{ "int", "\"42\"", "42" },
		{ "int", "\"hunter2\"", NULL },
		{ "float", "\"0.5\"", "0.5" },
		{ "bool", "\"false\"", "false" },
		{ "csv", "[\"a\",1]", "\"a,1\"" },
		{ "string", "7", "\"7\"" },
		{ "string", "{}", NULL },
		{ "enum", "\"RED\"", "\"red\"" },
		{ "enum", "\"hunter2\"", NULL },
	};
	auto_json json_object *choices = js_strings(JS_CHOICES("red"));

	for (size_t i = 0; i < countof(cases); i++) {
		struct config_field field = { .key = "the_key", .type = cases[i][0], .choices = choices };
		auto_free char *text = xformat("{\"v\":%s}", cases[i][1]);
		auto_json json_object *given = parsed(text);
		auto_json json_object *value = manifest_field_convert(&field, js_get(given, "v"), &err);

		assert_json(value, cases[i][2] != NULL ? cases[i][2] : "null");
		if (value == NULL) {
			assert_error(&err, ABX_BAD_VALUE, "the_key");
			cr_assert_null(strstr(err.msg, "hunter2"));
		}
	}
}
