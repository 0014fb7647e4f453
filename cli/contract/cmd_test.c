#include "cli/contract/cmd_test.h"

#include "cli/contract/cases.h"
#include "cli/contract/task.h"
#include "cli/output.h"
#include "cli/trace.h"

#define PATIENCE_DEFAULT_S 15
#define PATIENCE_MAX_S 600
#define SHOWN_LINES_MAX 16

static const struct contract_case *const subjects[] = { manifest_cases, lifecycle_cases, command_cases, process_cases,
	terminal_cases, file_cases, transfer_cases, concurrency_cases, code_cases, snapshot_cases, isolation_cases };

static const char *
level_name(bool required)
{
	return required ? "epp" : "abx";
}

static void
skip_if_undeclared(uint64_t needs)
{
	if (needs != 0 && rig.manifest == NULL)
		trial_skip("the manifest is refused");
	if (needs == 0 || rig.manifest == NULL)
		return;

	uint64_t has = rig.capabilities | (rig_has(EPP_EXEC_STREAM) ? EPP_EXEC_RUN : 0);
	json_object *missing = trial_keep(epp_capability_names(needs & ~has));
	if (js_count(missing) > 0)
		trial_skip("%s is not declared", js_as_string(js_at(missing, 0)));
}

static void
perform(void *arg)
{
	((const struct contract_case *)arg)->run();
}

static json_object *
last_lines(json_object *lines)
{
	json_object *last = js_array();

	js_foreach (line, lines)
		if (line_index + SHOWN_LINES_MAX >= js_count(lines))
			js_append(last, js_ref(line));
	return last;
}

static json_object *
describe_trial(const struct contract_case *test, bool strict, int64_t ms)
{
	bool required = test->required || trial.fundamental;
	const char *failure = required || strict ? "failed" : "unmet";
	const char *outcome = trial_open() ? "passed" : trial.verdict == VERDICT_SKIPPED ? "skipped" : failure;
	json_object *result = js_object(JS_STR("name", test->name), JS_STR("level", level_name(required)),
	    JS_STR("outcome", outcome), JS_STR("detail", trial_open() ? "" : trial.detail), JS_INT("ms", ms));

	if (trial.verdict == VERDICT_FAILED)
		js_set(result, JS_OWN("exchange", last_lines(trial.exchange)),
		    JS_OWN("epp", last_lines(trial_keep(trace_fetch()))),
		    JS_OWN("log", last_lines(trial_keep(rig_new_log()))));
	return result;
}

/* NULL after an interrupt, which says nothing about the provider. */
static json_object *
run_case(const struct contract_case *test, bool strict, struct abx_error *err)
{
	int64_t start_ms = monotonic_ms();
	json_object *result = NULL;
	struct task task;
	int status = 0;

	trial_begin();
	/* These are of earlier cases. */
	trial_keep(trace_fetch());
	trial_keep(rig_new_log());
	skip_if_undeclared(test->needs);
	if (trial_open() && (status = task_start(&task, perform, (void *)test, err)) == 0)
		task_finish(&task, box_case_limit_s() * 1000);
	if (status == 0 && interrupt_check(err) == 0)
		result = describe_trial(test, strict, monotonic_ms() - start_ms);
	box_end_case();
	trial_end();
	return result;
}

static void
print_lines(const char *title, json_object *lines)
{
	if (js_count(lines) > 0)
		output_line("    %s:", title);
	js_foreach (line, lines)
		output_line("      %s", js_as_string(line));
}

static void
print_result(json_object *result)
{
	const char *outcome = member_text(result, "outcome"), *level = member_text(result, "level");
	const char *name = member_text(result, "name"), *detail = member_text(result, "detail");

	if (output.json || (output.quiet && !js_has(result, "exchange")))
		return;
	if (streq(outcome, "passed"))
		output_line("%-7s %s %s (%s ms)", outcome, level, name, member_text(result, "ms"));
	else
		output_line("%-7s %s %s: %s", streq(outcome, "failed") ? "FAILED" : outcome, level, name, detail);
	print_lines("HTTP exchange", js_get(result, "exchange"));
	print_lines("EPP exchange", js_get(result, "epp"));
	print_lines("Engine log", js_get(result, "log"));
	fflush(stdout);
}

static int
run_cases(json_object *results, const char *filter, bool strict, struct abx_error *err)
{
	for (size_t i = 0; i < countof(subjects); i++) {
		for (const struct contract_case *test = subjects[i]; test->name != NULL; test++) {
			if (strstr(test->name, filter) == NULL)
				continue;

			json_object *result = run_case(test, strict, err);
			if (result == NULL)
				return -1;
			print_result(result);
			js_append(results, result);
		}
	}
	if (js_count(results) > 0)
		return 0;
	error_set(err, ABX_BAD_VALUE, "no case has \"%s\" in its name", filter);
	return error_suggest(err, "Leave -k out to see them all.");
}

static void
print_level(json_object *results, bool required, const char *title)
{
	auto_json json_object *own = js_array();

	js_foreach (result, results)
		if (member_is(result, "level", level_name(required)))
			js_append(own, js_ref(result));

	size_t passed = count_with(own, "outcome", "passed"), skipped = count_with(own, "outcome", "skipped");
	output_line("%s: %zu passed, %zu %s, %zu skipped", title, passed, js_count(own) - passed - skipped,
	    count_with(own, "outcome", "unmet") > 0 ? "unmet" : "failed", skipped);
}

static void
print_summary(const char *provider, json_object *results)
{
	auto_json json_object *summary = js_object(JS_STR("provider", provider));

	for (const char *const *outcome = JS_CHOICES("passed", "failed", "unmet", "skipped"); *outcome != NULL;
	     outcome++)
		js_set(summary, JS_INT(*outcome, (int64_t)count_with(results, "outcome", *outcome)));
	js_set(summary, JS_REF("results", results));
	if (output.json) {
		output_json(summary);
		return;
	}
	print_level(results, true, "Required by EPP/1 (epp)");
	print_level(results, false, "Promised by abx (abx)");
}

static int
handle_test(struct invocation *inv, struct abx_error *err)
{
	auto_json json_object *results = js_array();
	int status = rig_open(operand(inv, 0), flag_value(inv, "opt"), err);

	trace_record();
	rig.patience_s = (int)flag_int(inv, "patience", PATIENCE_DEFAULT_S);
	if (status == 0)
		status = run_cases(results, flag_text(inv, "keyword", ""), flag_given(inv, "strict"), err);

	bool clean = box_end_suite();
	if (!clean)
		output_notice("what is left lives until its timeout; to reach it, set ABX_HOME=%s", rig.home);
	if (status == 0) {
		print_summary(rig.manifest != NULL ? rig.manifest->id : operand(inv, 0), results);
		status = count_with(results, "outcome", "failed") > 0 || rig.manifest == NULL || !clean;
	}
	rig_close(!clean);
	return status;
}

const struct command cmd_test = {
	.name = "test",
	.summary = "Check a provider against the contract",
	.details = "This runs the provider as you, with your settings for its id, under an engine of its own.\n"
		   "It creates about a dozen sandboxes, and deletes them. It exits with 1 if a case fails.",
	OPERANDS("ID|DIR", 1),
	.flags = FLAGS(FLAG("keyword", 'k', FLAG_TEXT, "TEXT", "Only the cases with this text in their names"),
	    FLAG("strict", .help = "Also fail for an unmet promise of abx, beyond plain EPP/1"),
	    FLAG("patience", 0, FLAG_INT, "S", "How long to wait for what should happen (default: 15)", .min = 1,
		.max = PATIENCE_MAX_S)),
	.handler = handle_test,
};
