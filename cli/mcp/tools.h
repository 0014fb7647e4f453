/* The tools: the table that describes each, and running one. */
#pragma once

#include "cli/mcp/call.h"

/* One member of a tool's input.  The table gives both the schema that clients see and the check of each call. */
struct parameter {
	const char *name, *type, *description; /* an "object" holds strings */
	bool required;
	int32_t min, max; /* of an "integer"; a max of 0 is none */
	const char *const *choices;
};

#define PARAMETER(...) \
	{ \
		.name = __VA_ARGS__ \
	}
#define PARAMETERS(...) ((const struct parameter[]){ __VA_ARGS__, { 0 } })

enum tool_effect { TOOL_READS, TOOL_ADDS, TOOL_MAY_DESTROY };

/* With the last two, a tool takes sandbox_id, and its handler finds that sandbox or the newest one selected. */
enum tool_target { TOOL_NO_SANDBOX, TOOL_EXISTING_SANDBOX, TOOL_ANY_SANDBOX };

struct tool {
	const char *name, *title, *description;
	const struct parameter *parameters;
	enum tool_effect effect;
	enum tool_target target;
	bool runs_programs; /* which may reach the world, if the sandbox has a network */
	bool needs_folder;

	/* On a thread of its own, which is interrupted if the call is cancelled.  What it has said stays if it fails.
	 */
	int (*handler)(struct tool_call *call, struct abx_error *err);
};

extern const struct tool tool_run_command, tool_verify_sandbox, tool_run_code;
extern const struct tool tool_start_task, tool_get_task, tool_cancel_task;
extern const struct tool tool_read_file, tool_write_file, tool_list_files, tool_upload_file, tool_download_file;
extern const struct tool tool_create_sandbox, tool_list_sandboxes, tool_get_sandbox, tool_kill_sandbox;
extern const struct tool tool_set_sandbox_timeout, tool_retain_sandbox, tool_get_capabilities;

const struct tool *tools_find(const char *name);

/* What tools/list answers. */
json_object *tools_describe(const struct mcp_options *options);

/* The call shares the arguments' values, so release arguments before it goes to another thread. */
struct tool_call tools_prepare(const struct mcp_options *options, const struct tool *tool, json_object *arguments);

/* Check the arguments, select the sandbox and run the handler.  Any failure becomes a part of the result. */
void tools_run(struct tool_call *call);

/* Whether call has to wait for an earlier one to end, because they may use the same interpreter. */
bool code_must_wait(const struct tool_call *call, const struct tool_call *earlier);

/* Stop following the tasks, whose commands end with their sandboxes.  No call may be under way. */
void tasks_close(void);
