/*
 * envd signals one pid, with TERM or KILL only, and reports a command's end only when its background jobs have closed
 * their output too.  So each command runs under wrapper.sh, which enforces the timeout inside the sandbox, finds the
 * whole tree through /proc, and writes a mark to each stream once the command's own process has ended.
 */
#pragma once

#include "plugins/envd/script.h"

#define WRAPPER_ID_SIZE 25
#define WRAPPER_MARK_LEN (1 + (WRAPPER_ID_SIZE - 1) + 4) /* \301, the id, E or T, and three digits */

struct wrapper {
	char id[WRAPPER_ID_SIZE]; /* also envd's tag for the process */
	struct buf held[2];       /* of each stream: what may be the start of its mark */
	bool marked[2], timed_out;
	int64_t exit_code;
};

#define auto_wrapper __attribute__((cleanup(wrapper_release)))

/* Start cmd and args with the other settings of how. */
int wrapper_start(struct wrapper *wrapper, struct script_process *process, const struct envd *envd, const char *cmd,
    json_object *args, int64_t timeout_s, struct script how, struct abx_error *err);
void wrapper_release(struct wrapper *wrapper);

/* Cut output down to the command's own, which may put bytes in front that were held back before. */
void wrapper_sift(struct wrapper *wrapper, enum epp_channel channel, struct buf *output);

/* SIGKILL goes to the whole tree.  ABX_NO_RESOURCE if the command has ended. */
int wrapper_signal(
    const struct envd *envd, const char *id, int64_t number, struct epp_call *call, struct abx_error *err);

/* Append the ids of the commands that have not ended, a line each. */
int wrapper_list_running(const struct envd *envd, struct buf *ids, struct epp_call *call, struct abx_error *err);

/* Of an entry in envd's list: its id and its command line, or NULL if it runs under no wrapper. */
const char *wrapper_id_of(json_object *process);
const char *wrapper_command_of(json_object *process);
