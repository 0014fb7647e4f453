/* The params that several providers read alike.  What these give is lent from the call. */
#pragma once

#include "epp/plugin.h"

int params_id(struct epp_call *call, const char **ret_id, struct abx_error *err);
int params_path(struct epp_call *call, const char **ret_path, struct abx_error *err);
int params_port(struct epp_call *call, int64_t *ret_port, struct abx_error *err);
int params_timeout(struct epp_call *call, int64_t *ret_seconds, struct abx_error *err);

/* A terminal's methods call it "process_id". */
int params_pid(struct epp_call *call, int64_t *ret_pid, struct abx_error *err);

/* Of process.signal or process.kill. */
int params_signal(struct epp_call *call, int64_t *ret_number, struct abx_error *err);

/* A terminal's {cols, rows}, which the caller owns. */
json_object *params_size(struct epp_call *call, struct abx_error *err);

/* Of exec.pipe. */
struct command_params {
	const char *cmd;
	json_object *args, *env;
	const char *cwd, *user; /* NULL for the sandbox's own */
	int64_t timeout_s;      /* 0 is none */
	bool keeps_stdin;
};

int params_command(struct epp_call *call, struct command_params *ret_command, struct abx_error *err);
