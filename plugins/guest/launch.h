/* Starting a command.  The guest writes an order, which holds all that a reaper needs to carry it out. */
#pragma once

#include "plugins/guest/setup.h"

struct launch {
	const char *cmd, *cwd;
	json_object *args, *env;
	struct user user;
	int stdio[3];     /* -1 for /dev/null */
	bool on_terminal; /* stdio is a terminal, which is to control the command */
	bool has_channel; /* stdio[0] becomes descriptor 3 instead, and stdin is /dev/null */
};

/* An order is only descriptors, so that passing it on never blocks. */
struct order {
	int stdio[3];
	int text;   /* a file in memory */
	int report; /* a pipe, complete when it hangs up */
};

#define ORDER_FD_COUNT (sizeof(struct order) / sizeof(int))

/* In the guest.  The order owns its text and its report, also after a failure: -1 with errno set. */
int launch_write_order(const struct launch *launch, struct order *ret_order, int *ret_report_fd);

/* The command's pid, 0 if it is too early to tell, or -1 if the command could not start. */
pid_t launch_read_report(int report_fd, struct abx_error *err);

/* In a reaper, which has every signal blocked.  Takes the order.  Returns the command's pid, or -1 to exit at once. */
pid_t launch_carry_out(struct order *order);
