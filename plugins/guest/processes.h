/* The process.* methods: what can be done to a command after it has started. */
#pragma once

#include "plugins/guest/job.h"

job_fn processes_list, processes_signal, processes_kill, processes_feed, processes_attach;

/* "pty.resize" and "pty.close" */
job_fn processes_resize, processes_hang_up;
