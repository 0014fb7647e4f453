/* A program in a sandbox cannot know why it lacks a network, a file or another program.  abx can, and says so. */
#pragma once

#include "cli/job.h"

/* After a command has failed in one of those ways, print a notice with the fix.  status is job_run's. */
void hint_after(struct job *job, const struct invocation *inv, int status);
