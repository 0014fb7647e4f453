/* Several calls at once. */
#include "cli/contract/cases.h"
#include "cli/contract/task.h"

#define CALLERS 8
#define FLOOD_MIB 32
#define FLOOD_WAIT_MS 300

/* A caller's thread touches nothing but this. */
struct caller {
	struct task task;
	const struct connection *connection;
	json_object *body, *result;
	struct abx_error err;
};

static void
call(void *arg)
{
	struct caller *caller = arg;

	http_call(caller->connection, &caller->result, &caller->err, "POST", "/commands/run", .body = caller->body);
}

/* Run the script once for each value of $me, all at once.  Each must print its own value. */
static void
check_callers(const char *script)
{
	const struct connection *connection = box_connection();
	struct caller callers[CALLERS];
	size_t started = 0;

	while (trial_open() && started < CALLERS) {
		struct caller *caller = &callers[started];

		*caller = (struct caller){ .connection = connection,
			.body = box_script(trial_format("me=%zu; %s", started, script)) };
		trial_note("> POST /commands/run %s", js_print(caller->body, NULL));
		if (task_start(&caller->task, call, caller, &caller->err) < 0)
			trial_error(&caller->err);
		else
			started++;
	}
	for (size_t i = 0; i < started; i++) {
		task_finish(&callers[i].task, trial_open() ? -1 : 0);
		if (trial_keep(callers[i].result) == NULL)
			trial_error(&callers[i].err);
		trial_note("< %s", js_print(callers[i].result, NULL));
		check_member(callers[i].result, "stdout", trial_format("%zu\n", i));
	}
}

static void
test_simultaneous_calls_get_their_own_answers(void)
{
	check_callers("echo $me");
}

static void
test_concurrent_calls_overlap(void)
{
	check_callers(trial_format(": >met.$me; i=0; while [ $i -lt %d ] && [ ! -e alone ]; do "
				   "await met.$i || : >alone; i=$((i + 1)); done; "
				   "if [ -e alone ]; then echo alone; else echo $me; fi",
	    CALLERS));
}

static void
test_slow_reader_slows_only_its_command(void)
{
	auto_stream struct stream flood =
	    stream_start(trial_format("dd if=/dev/zero bs=1024k count=%d 2>/dev/null; : >flood.done", FLOOD_MIB));

	trial_note("- the client stops reading");
	trial_pause(FLOOD_WAIT_MS);
	CHECK(member_is(box_run("[ ! -e flood.done ]"), "exit_code", "0"), "the command was not slowed down");
	stream_finish(&flood);
	CHECK(flood.out.len == FLOOD_MIB * MIB, "%zu bytes of %d MiB came", flood.out.len, FLOOD_MIB);
}

const struct contract_case concurrency_cases[] = {
	REQUIRED(test_simultaneous_calls_get_their_own_answers, NEEDS_COMMANDS),
	PROMISED(test_concurrent_calls_overlap, NEEDS_COMMANDS | EPP_CONCURRENT),
	PROMISED(test_slow_reader_slows_only_its_command, NEEDS_COMMANDS | EPP_CONCURRENT | EPP_EXEC_PIPE),
	{ 0 },
};
