/* The part of the shell layer's driver that runs a job; shell.h has the contract. */
#pragma once

#include "plugins/cloud/shell.h"

void *job_start(const struct shell *shell, const struct shell_job *wish, struct abx_error *err);
enum shell_event job_next(void *job, int64_t deadline_ms, struct buf text[2], struct abx_error *err);
void job_release(void *job);
