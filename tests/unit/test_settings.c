#include "cli/settings/settings.h"
#include "engine/home.h"
#include "tests/unit/support.h"

#define E2B_TABLE "[providers.e2b]\nregion = \"a\"\n"
#define COMPATIBLE_TABLE "[providers.e2b-compatible]\nregion = \"b\"\n"
#define E2B_LINES "export ABX_E2B_API_KEY=\"two\nlines\"\nABX_E2B_SANDBOX_API_KEY=1\nABX_E2B_COMPATIBLE_MODE=2\n"
#define COMPATIBLE_LINES "ABX_E2B_COMPATIBLE_API_KEY=3\n"
#define SHARED_LINES "# mine\nABX_SANDBOX_API_KEY=4\n"

static struct abx_error err;

static void
make_home(void)
{
	scratch_enter();
	setenv("ABX_HOME", ".", 1);
	cr_assert_eq(home_init(&err), 0);
	put_file("providers/e2b/.abx-install.json", 0600, "{\"trust\":\"local\",\"tree_sha256\":\"0\"}");
	put_file("providers/e2b/abx-provider.toml", 0600,
	    "manifest_version = 1\n[provider]\nid = 'e2b'\nversion = '1'\n[runtime]\nkind = 'exec'\ncommand = ['x']\n"
	    "[features]\nsupported = []\n[config.fields.api_key]\n[config.fields.compatible_mode]\n");
	put_file(".env", 0600, SHARED_LINES E2B_LINES COMPATIBLE_LINES);
}

TestSuite(settings, .init = make_home, .fini = scratch_leave);

Test(settings, forgetting_spares_a_longer_id_that_has_left_no_other_trace)
{
	cr_assert_eq(settings_forget_provider("e2b", &err), 0, "%s", err.msg);
	assert_file(".env", SHARED_LINES COMPATIBLE_LINES);
	cr_assert_eq(access("config.toml", F_OK), -1);
}

Test(settings, forgetting_spares_the_fields_of_a_shorter_id)
{
	put_file("config.toml", 0600, COMPATIBLE_TABLE "# next\n" E2B_TABLE);
	cr_assert_eq(settings_forget_provider("e2b-compatible", &err), 0, "%s", err.msg);
	assert_file(".env", SHARED_LINES E2B_LINES);
	assert_file("config.toml", "# next\n" E2B_TABLE);
}

Test(settings, forgetting_works_without_a_manifest)
{
	put_file("config.toml", 0600, E2B_TABLE COMPATIBLE_TABLE);
	put_file("providers/e2b/abx-provider.toml", 0600, "[");
	cr_assert_eq(settings_forget_provider("e2b", &err), 0, "%s", err.msg);
	cr_assert_eq(settings_forget_provider("sandbox", &err), 0, "%s", err.msg);
	assert_file(".env", SHARED_LINES "ABX_E2B_COMPATIBLE_MODE=2\n" COMPATIBLE_LINES);
	assert_file("config.toml", COMPATIBLE_TABLE);
}

Test(settings, the_default_provider_is_reset_only_by_its_own_id)
{
	cr_assert_eq(settings_set_default_provider("e2b", &err), 0, "%s", err.msg);
	cr_assert_eq(settings_reset_default_provider("e2b-compatible", &err), 0);
	assert_file("config.toml", "[core]\nprovider = \"e2b\"\n");
	cr_assert_eq(settings_reset_default_provider("e2b", &err), 1);
	assert_file("config.toml", "[core]\n");
}
