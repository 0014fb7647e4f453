/* Checkpoints, forks, templates and pruning. */
#include <fcntl.h>

#include "cli/contract/cases.h"
#include "engine/home.h"

#define NEEDS_CHECKPOINTS (EPP_LIFECYCLE | EPP_CHECKPOINTS)
#define FORK_COUNT 2
#define SHOW_STATE "cat state; echo $" BOX_VARIABLE

static void
save_as(const char *name)
{
	box_call("POST", "/checkpoints", .body = BODY(JS_STR("name", name)), .grace_ms = GRACE_CLEANUP_MS - 1);
}

static size_t
times_listed(const char *key, const char *name)
{
	return count_with(js_get(box_call_provider("GET", trial_format("/%s", key)), key), "name", name);
}

static const char *
create_with_state(void)
{
	box_create(JS_OWN("envs", js_object(JS_STR(BOX_VARIABLE, "inherited"))));
	box_output("echo saved >state");
	return box_id();
}

static void
check_state(const char *wanted)
{
	check_member(box_run(SHOW_STATE), "stdout", trial_format("%s\ninherited\n", wanted));
}

static void
test_checkpoint_keeps_files_and_envs(void)
{
	create_with_state();
	save_as("kept");
	box_output("echo later >state");
	box_call("DELETE", "");
	box_create(JS_STR("checkpoint", "kept"));
	check_state("saved");
}

static void
test_deleting_a_checkpoint_breaks_no_sandbox(void)
{
	create_with_state();
	save_as("used");
	CHECK(times_listed("checkpoints", "used") == 1, "the list lacks the new checkpoint");
	box_create(JS_STR("checkpoint", "used"));
	box_call_provider("DELETE", "/checkpoints/used");
	check_state("saved");
}

/* As when someone deletes the snapshot at the backend: the engine gets its names back from before the deletion. */
static void
test_missing_checkpoint_is_never_the_base_image(void)
{
	auto_free char *path = home_path("names/%s.json", rig.connection.provider);

	box_create();
	save_as("gone");
	box_call("DELETE", "");

	auto_free char *names = read_file_at(AT_FDCWD, path, MIB, NULL);
	box_call_provider("DELETE", "/checkpoints/gone");
	if (!trial_open())
		return;
	rig_stop_engine();
	CHECK(names != NULL && write_file_at(AT_FDCWD, path, O_TRUNC, 0, names) == 0, "cannot restore %s", path);
	CHECK_SOON(times_listed("checkpoints", "gone") == 0, "a deleted checkpoint is still listed");
	CHECK_ERROR(box_create(JS_STR("checkpoint", "gone")), ABX_NO_TEMPLATE, "creating from a deleted checkpoint");
}

static void
test_forks_are_independent_copies(void)
{
	if (!rig_has(EPP_CHECKPOINTS) && !rig_has(EPP_FORK))
		trial_skip("neither checkpoints nor sandbox.fork is declared");

	const char *original = create_with_state();
	json_object *copies = js_get(
	    box_call("POST", "/fork", .body = BODY(JS_INT("count", FORK_COUNT)), .grace_ms = GRACE_CLEANUP_MS - 1),
	    "sandboxes");

	js_foreach (copy, copies)
		box_adopt(member_text(copy, "sandbox_id"));
	js_foreach (copy, copies) {
		box_select(member_text(copy, "sandbox_id"));
		check_state("saved");
		box_output("echo changed >state");
	}
	box_select(original);
	check_state("saved");
}

static void
test_unknown_template_cannot_be_deleted(void)
{
	const char *name = trial_format("none-%s", box_run_name());

	CHECK(times_listed("templates", name) == 0, "the list has a template that nobody made");
	CHECK_ERROR(box_call_provider("DELETE", trial_format("/templates/%s", name)), ABX_NO_TEMPLATE,
	    "deleting an unknown template");
}

static void
check_noise_is_refused(const char *verb)
{
	const char *name = trial_format("noise-%s", box_run_name()), *route = trial_format("/templates/%s", name);
	bool refused = FAILS(box_put_provider(trial_format("%s%s", route, verb), trial_noise(64 * KIB)));
	bool listed = times_listed("templates", name) > 0;

	if (listed)
		box_call_provider("DELETE", route);
	CHECK(refused, "noise was taken for an archive");
	CHECK(!listed, "a failure left a template");
}

static void
test_import_refuses_what_is_no_archive(void)
{
	check_noise_is_refused("");
}

static void
test_build_refuses_what_is_no_context(void)
{
	check_noise_is_refused("/build");
}

static void
test_prune_spares_what_is_in_use(void)
{
	const char *id = box_id();
	json_object *found = box_call_provider("POST", "/prune", .body = BODY(JS_BOOL("dry_run", true)));

	CHECK(count_with(js_get(found, "items"), "id", id) == 0, "a live sandbox would be pruned");
	check_member(box_call("GET", "/running"), "running", "true");
}

const struct contract_case snapshot_cases[] = {
	PROMISED(test_checkpoint_keeps_files_and_envs, NEEDS_CHECKPOINTS | EPP_EXEC_RUN),
	PROMISED(test_deleting_a_checkpoint_breaks_no_sandbox, NEEDS_CHECKPOINTS | EPP_EXEC_RUN),
	PROMISED(test_missing_checkpoint_is_never_the_base_image, NEEDS_CHECKPOINTS),
	PROMISED(test_forks_are_independent_copies, NEEDS_COMMANDS),
	PROMISED(test_unknown_template_cannot_be_deleted, EPP_TEMPLATES),
	PROMISED(test_import_refuses_what_is_no_archive, EPP_TEMPLATES | EPP_TEMPLATE_IMPORT),
	PROMISED(test_build_refuses_what_is_no_context, EPP_TEMPLATES | EPP_TEMPLATE_BUILD),
	PROMISED(test_prune_spares_what_is_in_use, EPP_LIFECYCLE | EPP_PRUNE),
	{ 0 },
};
