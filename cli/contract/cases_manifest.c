/* What the manifest says, and that nothing works beyond it. */
#include "cli/contract/cases.h"

static void
check_names_known(const char *table, uint64_t kind)
{
	json_object *known = trial_keep(epp_capability_names(kind));

	js_foreach (name, js_get(js_get(rig.tree, table), "supported"))
		CHECK(js_contains(known, js_as_text(name)), "[%s] lists the unknown name %s", table, js_as_text(name));
}

static void
test_manifest_is_accepted(void)
{
	CHECK(rig.manifest != NULL, "%s", rig.refusal.msg);
}

static void
test_declared_features_are_known(void)
{
	check_names_known("features", EPP_FEATURES);
}

/* The engine passes over such a name, so a misspelt one would quietly go unused. */
static void
test_declared_extensions_are_known(void)
{
	check_names_known("extensions", EPP_EXTENSIONS);
}

static void
test_describe_never_exposes_secret_defaults(void)
{
	js_foreach_member (field, js_get(js_get(rig.tree, "config"), "fields"))
		CHECK(!member_is(field.value, "secret", "true") || !js_has(field.value, "default") ||
			member_is(field.value, "default", ""),
		    "the secret %s has a default", field.key);
}

static void
test_undeclared_feature_fails_with_e8004(void)
{
	const struct {
		uint64_t any_of;
		struct http_request request;
	} gated[] = {
		{ EPP_PAUSE, { .method = "POST", .route = "/pause" } },
		{ EPP_WATCH, { "GET", "/files/watch", .path = "." } },
		{ EPP_EXEC_RUN | EPP_EXEC_STREAM, { "POST", "/commands/run", .body = box_script("true") } },
		{ EPP_FILES, { "GET", "/files/content", .path = "none" } },
		{ EPP_PROCESSES, { .method = "GET", .route = "/processes" } },
	};
	size_t undeclared = 0;

	for (size_t i = 0; i < countof(gated); i++) {
		if ((rig.manifest->capabilities & gated[i].any_of) == 0) {
			CHECK_ERROR(box_send(&gated[i].request), ABX_UNSUPPORTED, gated[i].request.route);
			undeclared++;
		}
	}
	if (undeclared == 0)
		trial_skip("all of these features are declared");
}

const struct contract_case manifest_cases[] = {
	REQUIRED(test_manifest_is_accepted, 0),
	REQUIRED(test_declared_features_are_known, 0),
	PROMISED(test_declared_extensions_are_known, 0),
	REQUIRED(test_describe_never_exposes_secret_defaults, 0),
	REQUIRED(test_undeclared_feature_fails_with_e8004, EPP_LIFECYCLE),
	{ 0 },
};
