/*
 * The cases, a table per subject.  Some providers run commands on the host with no isolation, so a case touches
 * nothing outside the working directory, and every process that it starts ends by itself.
 */
#pragma once

#include "cli/contract/rig.h"
#include "cli/contract/stream.h"

struct contract_case {
	const char *name;
	void (*run)(void);
	bool required;  /* by plain EPP/1; otherwise it is one of abx's promises */
	uint64_t needs; /* all of these; a case that needs nothing runs even on a refused manifest */
};

/* clang-format off */
#define REQUIRED(function, needs) { #function, function, true, needs }
#define PROMISED(function, needs) { #function, function, false, needs }
/* clang-format on */

/* In needs, exec.stream serves for exec.run, as it does in the engine. */
#define NEEDS_COMMANDS (EPP_LIFECYCLE | EPP_EXEC_RUN)
#define NEEDS_STREAMS (EPP_LIFECYCLE | EPP_EXEC_STREAM)
#define NEEDS_FILES (EPP_LIFECYCLE | EPP_FILES)

/* Two halves of a check that a process has been killed: what it runs, and a script that fails if it still does. */
#define SURVIVOR(name) "await " name ".go && : >" name ".alive"
#define SURVIVOR_IS_DEAD(name) ": >" name ".go; nap; nap; nap; nap; [ ! -e " name ".alive ]"

extern const struct contract_case manifest_cases[], lifecycle_cases[], command_cases[], process_cases[],
    terminal_cases[], file_cases[], transfer_cases[], concurrency_cases[], code_cases[], snapshot_cases[],
    isolation_cases[];
