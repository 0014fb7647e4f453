/* Sandboxes: their making, listing, lifetime and end, and the provider's own end. */
#include "cli/contract/cases.h"
#include "cli/contract/host.h"

#define UNKNOWN_ID "does-not-exist-0000"
#define SHORT_LIFETIME_S 2
#define LONG_LIFETIME_S 600
#define CLOCK_SKEW_MS 60000
#define PAGED_COUNT 3
/* A stopping engine waits 3 s for its providers, and then they are killed. */
#define FORCED_EXIT_MS 2950

static size_t
times_listed(const char *id)
{
	return count_with(box_list(BOX_LIST_ALL), "sandbox_id", id);
}

static size_t
count_labelled(const char *label)
{
	json_object *all = box_list(BOX_LIST_ALL);
	size_t count = 0;

	js_foreach (info, all)
		count += member_is(js_get(info, "metadata"), BOX_LABEL, label) && !member_is(info, "status", "stopped");
	return count;
}

static bool
runs_commands(void)
{
	return rig_has(EPP_EXEC_RUN) || rig_has(EPP_EXEC_STREAM);
}

static void
test_lifecycle(void)
{
	const char *id = member_text(box_create(), "sandbox_id");

	check_member(box_call("POST", "/connect"), "sandbox_id", id);
	CHECK_SOON(times_listed(id) > 0, "the list lacks the new sandbox %s", id);
	box_call("DELETE", "");
	box_call("DELETE", "");
	box_select(UNKNOWN_ID);
	CHECK_ERROR(box_call("POST", "/connect"), ABX_NO_SANDBOX, "connecting to an unknown id");
}

static void
test_kill_is_idempotent(void)
{
	box_create();
	for (int i = 0; i < 3; i++)
		box_call("DELETE", "");
	box_select(UNKNOWN_ID);
	box_call("DELETE", "");
}

static void
test_list_pages(void)
{
	const char *ids[PAGED_COUNT] = { box_id() };
	json_object *paged = trial_keep(js_array());

	for (size_t i = 1; i < PAGED_COUNT; i++)
		ids[i] = member_text(box_create(), "sandbox_id");
	for (size_t i = 0; i < PAGED_COUNT; i++)
		CHECK_SOON(times_listed(ids[i]) == 1, "the list should have %s exactly once", ids[i]);
	for (size_t offset = 0; offset < PAGED_COUNT; offset++) {
		json_object *page = box_list(trial_format("limit=1&offset=%zu", offset));
		const char *id = js_count(page) > 0 ? member_text(js_at(page, 0), "sandbox_id") : NULL;

		CHECK(id != NULL, "the page at offset %zu is empty", offset);
		CHECK(id == NULL || !js_contains(paged, id), "%s is on two pages", id);
		js_append(paged, js_string(id));
	}
}

static void
test_set_timeout(void)
{
	box_create();
	box_call("POST", "/timeout", .body = BODY(JS_INT("timeout", LONG_LIFETIME_S)));

	json_object *end = js_get(box_call("GET", ""), "end_at");
	int64_t end_ms, wanted_ms = wall_ms() + (int64_t)LONG_LIFETIME_S * 1000;
	CHECK(!iso_time_parse(js_as_text(end), &end_ms) || end_ms > wanted_ms - CLOCK_SKEW_MS,
	    "the sandbox still ends at %s", js_as_text(end));
}

static void
test_pause_resume(void)
{
	box_call("POST", "/pause");
	box_call("POST", "/resume");
	if (runs_commands())
		check_member(box_run("echo awake"), "stdout", "awake\n");
}

static void
test_ports_url(void)
{
	const char *url = member_text(box_call("GET", "/ports/8080/url"), "url");

	CHECK(has_prefix(url, "http://") || has_prefix(url, "https://"), "%s is no HTTP URL", url);
}

static void
test_create_makes_one_labelled_sandbox(void)
{
	const char *label = trial_format("%s-once", box_run_name());

	box_create(JS_OWN("metadata", js_object(JS_STR(BOX_LABEL, label))));
	CHECK_SOON(count_labelled(label) > 0, "no sandbox is listed with the metadata that was given");
	CHECK(count_labelled(label) == 1, "one create made several sandboxes");
}

static void
test_impossible_create_is_refused_and_leaves_nothing(void)
{
	const char *label = trial_format("%s-refused", box_run_name());
	json_object *metadata = BODY(JS_STR(BOX_LABEL, label));

	CHECK(FAILS(box_create(JS_REF("metadata", metadata), JS_STR("template", "No Such Template"))),
	    "a template that does not exist was accepted");
	CHECK(FAILS(box_create(JS_REF("metadata", metadata), JS_STR("gpu", "No Such GPU"))),
	    "a GPU that does not exist was accepted");
	CHECK_SOON(count_labelled(label) == 0, "a create that failed left a sandbox");
}

/* Where sandboxes are on this machine, the word that this returns shows among its processes while the job runs. */
static const char *
start_marked_job(const char *name)
{
	const char *word = trial_format("abx-contract-%s-%s", box_run_name(), name);

	/* A slow provider's short-lived sandbox may be gone already. */
	if (runs_commands())
		(void)FAILS(
		    box_run(trial_format("(for i in 1 2 3; do await never; done; : %s) >/dev/null 2>&1 &", word)));
	return word;
}

static void
test_deleted_sandbox_is_an_error(void)
{
	box_create();

	const char *word = start_marked_job("deleted");
	box_delete_unnoticed();
	CHECK_SOON(!host_shows(host_all(), "cmdline", word), "a process outlives its sandbox");
	if (runs_commands())
		CHECK_SOON(FAILS(box_run("true")), "a command in a deleted sandbox succeeded");
	if (rig_has(EPP_FILES))
		CHECK_SOON(FAILS(box_exists("none")), "a file in a deleted sandbox is merely absent");
	CHECK_SOON(FAILS(box_call("GET", "")), "a deleted sandbox is still there");
	check_error(true, ABX_NO_SANDBOX, "asking for a deleted sandbox");
}

static void
check_expires_without_engine(const char *word, int64_t end_ms)
{
	rig_stop_engine();
	trial_note("- the engine is stopped until the timeout has passed");
	trial_pause((int)(end_ms - monotonic_ms()));
	CHECK_SOON(!host_shows(host_all(), "cmdline", word), "a process outlives its sandbox's timeout");
	CHECK_SOON(FAILS(box_call("GET", "")), "the sandbox outlives its timeout");
	check_error(true, ABX_NO_SANDBOX, "asking for an expired sandbox");
	CHECK(strcasestr(trial.error.msg, "expired") != NULL, "the error does not say that the sandbox expired");
}

static void
test_sandbox_expires_without_engine(void)
{
	if (FAILS(box_create(JS_INT("timeout", SHORT_LIFETIME_S))))
		trial_skip("a timeout of %d s is refused: %s", SHORT_LIFETIME_S, trial.error.msg);

	int64_t end_ms = monotonic_ms() + (int64_t)SHORT_LIFETIME_S * 1000;
	check_expires_without_engine(start_marked_job("expired"), end_ms);
}

static void
test_shortened_timeout_is_enforced(void)
{
	box_create();

	const char *word = start_marked_job("shortened");
	if (FAILS(box_call("POST", "/timeout", .body = BODY(JS_INT("timeout", 1)))))
		trial_skip("a timeout of 1 s is refused: %s", trial.error.msg);
	check_expires_without_engine(word, monotonic_ms() + 1000);
}

static void
test_sandbox_outlives_shutdown(void)
{
	const char *id = box_id();

	if (rig_has(EPP_FILES))
		box_write("kept.txt", "kept");
	rig_stop_engine();
	trial_note("- the engine is stopped, and another starts");
	check_member(box_call("POST", "/connect"), "sandbox_id", id);
	if (rig_has(EPP_FILES))
		box_check_file("kept.txt", TEXT_BYTES("kept"));
}

static void
test_provider_exits_on_shutdown(void)
{
	box_list("limit=1");

	int64_t start_ms = monotonic_ms();
	rig_stop_engine();
	CHECK(monotonic_ms() - start_ms < FORCED_EXIT_MS, "the provider outlasted shutdown and the end of its stdin");
}

static void
test_sandbox_outlives_provider_crash(void)
{
	box_call("GET", "");

	json_object *providers = host_providers();
	host_kill(providers);
	trial_note("- the provider is killed");
	CHECK_SOON(!host_any_alive(providers) && js_count(host_providers()) == 0, "the provider cannot be killed");
	check_member(box_call("GET", "/running"), "running", "true");
	if (runs_commands())
		check_member(box_run("echo alive"), "stdout", "alive\n");
}

const struct contract_case lifecycle_cases[] = {
	REQUIRED(test_lifecycle, EPP_LIFECYCLE),
	REQUIRED(test_kill_is_idempotent, EPP_LIFECYCLE),
	REQUIRED(test_list_pages, EPP_LIFECYCLE),
	REQUIRED(test_set_timeout, EPP_LIFECYCLE | EPP_TIMEOUT),
	REQUIRED(test_pause_resume, EPP_LIFECYCLE | EPP_PAUSE),
	REQUIRED(test_ports_url, EPP_LIFECYCLE | EPP_PORTS),
	REQUIRED(test_sandbox_outlives_shutdown, EPP_LIFECYCLE),
	PROMISED(test_provider_exits_on_shutdown, EPP_LIFECYCLE),
	PROMISED(test_sandbox_outlives_provider_crash, EPP_LIFECYCLE),
	PROMISED(test_create_makes_one_labelled_sandbox, EPP_LIFECYCLE),
	PROMISED(test_impossible_create_is_refused_and_leaves_nothing, EPP_LIFECYCLE),
	PROMISED(test_deleted_sandbox_is_an_error, EPP_LIFECYCLE),
	PROMISED(test_sandbox_expires_without_engine, EPP_LIFECYCLE | EPP_TIMEOUT),
	PROMISED(test_shortened_timeout_is_enforced, EPP_LIFECYCLE | EPP_TIMEOUT),
	{ 0 },
};
