/* Running code, in Python, which is the default language. */
#include "cli/contract/cases.h"

#define NEEDS_CONTEXTS (EPP_LIFECYCLE | EPP_CONTEXT_CREATE | EPP_CONTEXT_EXECUTE)

#define run_code(code, ...) box_call("POST", "/code/run", .body = BODY(JS_STR("code", code) __VA_OPT__(, ) __VA_ARGS__))

/* A case's first request.  A sandbox need not have Python. */
#define WITH_PYTHON(request) \
	({ \
		json_object *answer_ = NULL; \
		if (FAILS(answer_ = (request))) \
			skip_or_fail(); \
		answer_; \
	})

static void
skip_or_fail(void)
{
	if (trial.error.code == ABX_CODE_EXECUTION && strcasestr(trial.error.msg, "python") != NULL)
		trial_skip("%s", trial.error.msg);
	trial_error(&trial.error);
}

static void
check_forgotten(json_object *result)
{
	check_member(result, "exit_code", "1");
	CHECK(strstr(member_text(result, "stderr"), "NameError") != NULL, "stderr lacks the NameError");
}

static const char *
create_context(void)
{
	return member_text(WITH_PYTHON(box_call("POST", "/code/contexts", .body = BODY())), "contextId");
}

static const char *
context_route(const char *id, const char *rest)
{
	auto_free char *escaped = http_escape(id);

	return trial_format("/code/contexts/%s%s", escaped, rest);
}

static size_t
times_listed(const char *id)
{
	return count_with(js_get(box_call("GET", "/code/contexts"), "contexts"), "contextId", id);
}

static void
test_code_runs_stateless(void)
{
	json_object *result = WITH_PYTHON(run_code("x = 6\nprint('out')\nx * 7"));

	check_member(result, "text", "42");
	check_member(result, "stdout", "out\n");
	check_member(result, "exit_code", "0");
	check_forgotten(run_code("x"));
}

static void
test_code_timeout_is_e3001(void)
{
	const char *code = trial_format("import time\ntime.sleep(%d)", rig.patience_s + 2);

	WITH_PYTHON(run_code("1"));
	CHECK_ERROR(run_code(code, JS_INT("timeout", 1)), ABX_COMMAND_TIMEOUT, "code that ran past its timeout");
}

static void
test_code_default_context_keeps_state(void)
{
	WITH_PYTHON(run_code("kept = 41", JS_STR("mode", "default-context")));
	check_member(run_code("kept + 1", JS_STR("mode", "default-context")), "text", "42");
}

static void
test_code_contexts_are_separate(void)
{
	const char *first = create_context(), *second = create_context();

	WITH_PYTHON(run_code("own = 41", JS_STR("context_id", first)));
	check_forgotten(run_code("own", JS_STR("context_id", second)));
	check_member(run_code("own + 1", JS_STR("context_id", first)), "text", "42");
}

static void
test_code_context_restart_forgets(void)
{
	const char *id = create_context();

	WITH_PYTHON(run_code("old = 1", JS_STR("context_id", id)));
	box_call("POST", context_route(id, "/restart"));
	check_forgotten(run_code("old", JS_STR("context_id", id)));
}

static void
test_code_context_is_listed_until_deleted(void)
{
	const char *id = create_context();

	CHECK(times_listed(id) == 1, "the list lacks the new context");
	box_call("DELETE", context_route(id, ""));
	CHECK(times_listed(id) == 0, "the list still has the deleted context");
}

const struct contract_case code_cases[] = {
	PROMISED(test_code_runs_stateless, EPP_LIFECYCLE | EPP_CODE_STATELESS),
	PROMISED(test_code_timeout_is_e3001, EPP_LIFECYCLE | EPP_CODE_STATELESS),
	PROMISED(test_code_default_context_keeps_state, EPP_LIFECYCLE | EPP_CODE_DEFAULT_CONTEXT),
	PROMISED(test_code_contexts_are_separate, NEEDS_CONTEXTS),
	PROMISED(test_code_context_restart_forgets, NEEDS_CONTEXTS | EPP_CONTEXT_RESTART),
	PROMISED(test_code_context_is_listed_until_deleted,
	    EPP_LIFECYCLE | EPP_CONTEXT_CREATE | EPP_CONTEXT_LIST | EPP_CONTEXT_DELETE),
	{ 0 },
};
