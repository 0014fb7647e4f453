/*
 * Backends signal one pid at most, and report a command's end only when its background jobs have closed their output
 * too.  So each command runs under wrapper.sh, which enforces the timeout inside the sandbox, finds the whole tree
 * through /proc, and writes a mark to each stream once the command's own process has ended.
 */
#pragma once

#include "plugins/cloud/params.h"

#define WRAPPER_ID_SIZE 25
#define WRAPPER_MARK_LEN (1 + (WRAPPER_ID_SIZE - 1) + 4) /* \301, the id, E or T, and three digits */
#define WRAPPER_STATUS_ENDED 3                           /* of its "signal", when there is no such command */

/* The backend's own end follows the marks at once, unless a background job holds it off.  It keeps the connection. */
#define WRAPPER_END_WAIT_MS 100
#define WRAPPER_GRACE_MS 2000 /* for the watchdog to strike */

struct wrapper {
	char id[WRAPPER_ID_SIZE];
	struct buf held[2]; /* of each stream: what may be the start of its mark */
	bool marked[2], timed_out;
	int64_t exit_code;
};

const char *wrapper_script(void);

/* Choose an id, and add to argv and envs what makes the script run the command.  Its cwd and user are left to you. */
void wrapper_prepare(
    struct wrapper *wrapper, const struct command_params *command, struct strv *argv, json_object *envs);
void wrapper_release(struct wrapper *wrapper);

/*
 * Cut output down to the command's own, which may put bytes in front that were held back before.  Bytes are held back
 * only if the output may end within a mark.
 */
void wrapper_sift(struct wrapper *wrapper, enum epp_channel channel, struct buf *output, bool may_be_cut);

/* Give the call its result, or ABX_COMMAND_TIMEOUT.  killed says that we had to do the watchdog's work. */
int wrapper_conclude(
    const struct wrapper *wrapper, int64_t timeout_s, bool killed, struct epp_call *call, struct abx_error *err);
