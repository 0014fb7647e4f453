/* One command: its arguments, its output and its end. */
#include "cli/contract/cases.h"

#define EURO "\xe2\x82\xac"

static void
test_exec_run(void)
{
	json_object *result = box_run("echo hello");

	check_member(result, "stdout", "hello\n");
	check_member(result, "exit_code", "0");
}

static void
test_exec_exit_code_stderr_and_env(void)
{
	json_object *result =
	    box_run("echo \"$GREETING\"; echo oops >&2; exit 3", JS_OWN("env", js_object(JS_STR("GREETING", "hi"))));

	check_member(result, "exit_code", "3");
	check_member(result, "stdout", "hi\n");
	check_member(result, "stderr", "oops\n");
}

static void
test_exec_arguments_are_exact(void)
{
	json_object *args =
	    js_strings(JS_CHOICES("-c", "printf '[%s]' \"$@\"", "sh", "a  b", "", "$HOME", "*", "'\"\\", "x\ny", EURO));

	check_member(box_run("", JS_OWN("args", args)), "stdout", "[a  b][][$HOME][*]['\"\\][x\ny][" EURO "]");
}

static void
test_exec_stream_order_and_single_exit(void)
{
	auto_stream struct stream stream = stream_start("echo one; nap; nap; echo two; exit 4");
	json_object *result = stream_finish(&stream);

	check_member(result, "stdout", "one\ntwo\n");
	check_member(result, "exit_code", "4");
}

static void
test_exec_timeout_is_enforced(void)
{
	json_object *result = NULL;

	if (!FAILS(result = box_run(trial_format("exec sleep %d", rig.patience_s + 1), JS_INT("timeout", 1))))
		CHECK(!member_is(result, "exit_code", "0"), "a command ran past its timeout, to its end");
}

static void
test_sandbox_envs_and_cwd_apply(void)
{
	check_member(box_run("echo $" BOX_VARIABLE), "stdout", "shared\n");
	box_output("mkdir inner && echo here >inner/sign");
	check_member(box_run("cat sign", JS_STR("cwd", "inner")), "stdout", "here\n");
}

static void
check_not_run(const char *key, const char *value)
{
	json_object *result = NULL;

	if (!FAILS(result = box_run("echo ran", JS_STR(key, value))))
		CHECK(!member_is(result, "exit_code", "0") && member_is(result, "stdout", ""),
		    "a command ran although its %s does not exist", key);
}

static void
test_impossible_cwd_or_user_is_refused(void)
{
	check_not_run("cwd", "no-such-folder");
	check_not_run("user", "no-such-user");
}

static void
test_output_comes_while_the_command_runs(void)
{
	auto_stream struct stream stream = stream_start("printf early; await early.go");

	stream_await(&stream, "early");
	box_output(": >early.go");
	CHECK(member_is(stream_finish(&stream), "exit_code", "0"), "the output came only when the command had ended");
}

static void
test_split_character_arrives_whole(void)
{
	json_object *result =
	    box_run("printf '\\342\\202'; printf '\\342' >&2; nap; printf '\\254'; printf '\\202\\254' >&2");

	check_member(result, "stdout", EURO);
	check_member(result, "stderr", EURO);
}

static void
test_binary_output_is_exact(void)
{
	struct js_bytes wanted = trial_noise(UINT8_MAX + 1);
	auto_buf struct buf script = { 0 };

	if (rig_has(EPP_EXEC_STREAM) && !rig_has(EPP_EXEC_PIPE))
		trial_skip("exec.output carries only text, and exec.pipe is not declared");
	buf_add_text(&script, "printf '");
	for (size_t i = 0; i < wanted.len; i++)
		buf_printf(&script, "\\%03o", (unsigned char)wanted.data[i]);
	buf_add_text(&script, "'");

	auto_stream struct stream stream = stream_start(buf_text(&script));
	stream_finish(&stream);
	check_bytes(trial_keep_bytes(&stream.out), wanted, "stdout");
}

static void
test_cut_output_says_truncated(void)
{
	json_object *result = box_run("dd if=/dev/zero bs=1024k count=9 2>/dev/null | tr '\\000' x");
	size_t len = strlen(member_text(result, "stdout"));

	CHECK(member_is(result, "truncated", "true"), "9 MiB of output became %zu bytes, without \"truncated\"", len);
	CHECK(len > 0 && strspn(member_text(result, "stdout"), "x") == len, "stdout is not the start of the output");
}

static void
test_background_job_outlives_its_command(void)
{
	json_object *result =
	    box_run("(await job.go && echo late && echo late >&2 && : >job.done || : >job.quit) & echo started");

	check_member(result, "stdout", "started\n");
	CHECK(member_is(box_run("[ ! -e job.quit ]"), "exit_code", "0"), "the command waited for its background job");
	CHECK(member_is(box_run(": >job.go; await job.done"), "exit_code", "0"),
	    "the background job died with its command, or when it wrote");
}

static void
test_stdin_is_at_end_of_file(void)
{
	if (rig_has(EPP_EXEC_STREAM | EPP_PROCESSES) && !rig_has(EPP_EXEC_PIPE))
		trial_skip("exec.start does not say whether input will come, and exec.pipe is not declared");
	check_member(box_run("cat; echo end", JS_INT("timeout", rig.patience_s)), "stdout", "end\n");
}

/* setsid is not in POSIX; without it the child is an ordinary one. */
static void
test_timeout_kills_the_tree(void)
{
	const char *script = trial_format("$(command -v setsid) /bin/sh -c \"$1\"'; %s' & (%s) & "
					  "echo so far; await never; await never",
	    SURVIVOR("timed"), SURVIVOR("timed"));
	auto_stream struct stream stream = { 0 };
	json_object *result = NULL;
	bool erred = FAILS(stream = stream_start(script, JS_INT("timeout", 1)));

	erred |= FAILS(result = stream_finish(&stream));
	/* Without exec.pipe, exec.run can give only the error, and exec.start only the output. */
	if (rig_has(EPP_EXEC_PIPE) || !rig_has(EPP_EXEC_STREAM))
		check_error(erred, ABX_COMMAND_TIMEOUT, "a command that ran past its timeout");
	if (rig_has(EPP_EXEC_PIPE) || rig_has(EPP_EXEC_STREAM))
		check_member(result, "stdout", "so far\n");
	CHECK(member_is(box_run(SURVIVOR_IS_DEAD("timed")), "exit_code", "0"), "a child outlives the timeout");
}

static void
test_death_by_signal_is_128_plus(void)
{
	check_member(box_run("kill -TERM $$"), "exit_code", "143");
	check_member(box_run("kill -KILL $$"), "exit_code", "137");
}

static void
test_missing_program_is_127(void)
{
	json_object *result = box_run("", JS_STR("cmd", "no-such-program"));

	check_member(result, "exit_code", "127");
	CHECK(strstr(member_text(result, "stderr"), "no-such-program") != NULL, "stderr does not name the program");
}

static void
test_failed_command_is_not_repeated(void)
{
	box_run("echo ran >>runs; exit 1");
	check_member(box_run("cat runs"), "stdout", "ran\n");
}

const struct contract_case command_cases[] = {
	REQUIRED(test_exec_run, NEEDS_COMMANDS),
	REQUIRED(test_exec_exit_code_stderr_and_env, NEEDS_COMMANDS),
	REQUIRED(test_exec_arguments_are_exact, NEEDS_COMMANDS),
	REQUIRED(test_exec_stream_order_and_single_exit, NEEDS_STREAMS),
	REQUIRED(test_exec_timeout_is_enforced, NEEDS_COMMANDS),
	PROMISED(test_sandbox_envs_and_cwd_apply, NEEDS_COMMANDS),
	PROMISED(test_impossible_cwd_or_user_is_refused, NEEDS_COMMANDS),
	PROMISED(test_output_comes_while_the_command_runs, NEEDS_STREAMS),
	PROMISED(test_split_character_arrives_whole, NEEDS_COMMANDS),
	PROMISED(test_binary_output_is_exact, NEEDS_COMMANDS),
	PROMISED(test_cut_output_says_truncated, NEEDS_COMMANDS),
	PROMISED(test_background_job_outlives_its_command, NEEDS_COMMANDS),
	PROMISED(test_stdin_is_at_end_of_file, NEEDS_COMMANDS),
	PROMISED(test_timeout_kills_the_tree, NEEDS_COMMANDS),
	PROMISED(test_death_by_signal_is_128_plus, NEEDS_COMMANDS),
	PROMISED(test_missing_program_is_127, NEEDS_COMMANDS),
	PROMISED(test_failed_command_is_not_repeated, NEEDS_COMMANDS),
	{ 0 },
};
