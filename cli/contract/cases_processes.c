/* Commands that are under way: signals, input, a client that leaves, and one that comes back. */
#include <signal.h>

#include "cli/contract/cases.h"

#define NEEDS_PROCESSES (NEEDS_STREAMS | EPP_PROCESSES)

static void
test_process_list(void)
{
	CHECK(js_is(js_get(box_call("GET", "/processes"), "processes"), json_type_array), "the list is no array");
}

static void
test_process_gets_a_signal(void)
{
	auto_stream struct stream stream = stream_start("trap 'exit 7' TERM; echo ready; await never");

	stream_await(&stream, "ready");
	box_call("POST", stream_route(&stream, "/signal"), .body = BODY(JS_INT("signal", SIGTERM)));
	check_member(stream_finish(&stream), "exit_code", "7");
}

static void
test_process_takes_text_input(void)
{
	auto_stream struct stream stream =
	    stream_start("read -r line; echo \"got $line\"", JS_BOOL("stdin", true), JS_INT("timeout", rig.patience_s));
	json_object *input = BODY(JS_STR("data", "a b\n"));

	if (FAILS(box_call("POST", stream_route(&stream, "/stdin"), .body = input))) {
		CHECK(!rig_has(EPP_PROCESS_FEED), "the input was refused: %s", trial.error.msg);
		trial_skip("the input was refused, as plain EPP/1 allows: %s", trial.error.msg);
	}
	check_member(stream_finish(&stream), "stdout", "got a b\n");
}

static void
test_process_takes_binary_input_and_its_end(void)
{
	auto_stream struct stream stream =
	    stream_start("cat >fed; cat fed", JS_BOOL("stdin", true), JS_INT("timeout", rig.patience_s));
	struct js_bytes input = trial_noise(MIB);

	box_write_bytes(stream_route(&stream, "/stdin"), NULL, "close=true", input);
	stream_finish(&stream);
	check_bytes(trial_keep_bytes(&stream.out), input, "the echoed input");
}

static void
test_killing_a_process_kills_its_tree(void)
{
	auto_stream struct stream stream = stream_start("(" SURVIVOR("killed") ") & echo ready; wait");

	stream_await(&stream, "ready");
	CHECK(count_with(js_get(box_call("GET", "/processes"), "processes"), "pid", stream.pid) == 1,
	    "the list lacks the running process %s", stream.pid);
	box_call("DELETE", stream_route(&stream, ""));
	check_member(stream_finish(&stream), "exit_code", "137");
	CHECK(member_is(box_run(SURVIVOR_IS_DEAD("killed")), "exit_code", "0"), "a child outlives the kill");
}

static void
test_cancelled_command_runs_on(void)
{
	auto_stream struct stream stream = stream_start("echo ready; await left.go && echo more && : >left.done");

	stream_await(&stream, "ready");
	exchange_release(&stream.sse.exchange);
	trial_note("- the client hangs up");
	CHECK(member_is(box_run("nap; : >left.go; await left.done"), "exit_code", "0"),
	    "the command died with its client");
}

static void
test_attach_resumes_the_output(void)
{
	auto_stream struct stream first =
	    stream_start("printf one; await attach.go; printf two; printf err >&2; exit 5");

	stream_await(&first, "one");
	exchange_release(&first.sse.exchange);
	trial_note("- the client hangs up");
	box_output(": >attach.go");

	auto_stream struct stream second = stream_open(REQUEST("GET", stream_route(&first, "/stream"),
	    .query = "encoding=base64", .last_event_id = buf_text(&first.sse.id)));
	json_object *result = stream_finish(&second);
	check_member(result, "stdout", "two");
	check_member(result, "stderr", "err");
	check_member(result, "exit_code", "5");
}

const struct contract_case process_cases[] = {
	REQUIRED(test_process_list, NEEDS_COMMANDS | EPP_PROCESSES),
	REQUIRED(test_process_gets_a_signal, NEEDS_PROCESSES),
	REQUIRED(test_process_takes_text_input, NEEDS_PROCESSES),
	PROMISED(test_process_takes_binary_input_and_its_end, NEEDS_PROCESSES | EPP_EXEC_PIPE | EPP_PROCESS_FEED),
	PROMISED(test_killing_a_process_kills_its_tree, NEEDS_PROCESSES),
	PROMISED(test_cancelled_command_runs_on, NEEDS_STREAMS),
	PROMISED(test_attach_resumes_the_output, NEEDS_STREAMS | EPP_PROCESS_ATTACH),
	{ 0 },
};
