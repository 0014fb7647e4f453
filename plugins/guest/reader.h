/* A link that follows a command: it is told the pid, then the output from its own place on, then the answer. */
#pragma once

#include "plugins/guest/command.h"

/* Takes fd.  offsets, for stdout and stderr, are at most the backlogs' ends; forgotten bytes are skipped. */
void reader_attach(struct command *command, int fd, const int64_t offsets[2]);

/* Send what there is to send, without blocking. */
void reader_wake_all(struct command *command);

/* For a command that never started. */
void reader_fail_all(struct command *command, const struct abx_error *err);

/* How many bytes the slowest reader has yet to be sent. */
size_t reader_most_behind(const struct command *command, enum epp_channel channel);
