#include "plugins/envd/wrapped.h"

#include <inttypes.h>

#define RUNNING_MAX MIB

int
wrapped_start(struct wrapper *wrapper, struct script_process *process, const struct envd *envd,
    const struct command_params *command, json_object *terminal, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *envs = js_copy(envd->envs);
	auto_strv struct strv argv = { 0 };

	wrapper_prepare(wrapper, command, &argv, envs);

	const struct script script = { wrapper_script(), (const char *const *)argv.items, envs, command->cwd,
		command->user, wrapper->id, command->keeps_stdin, terminal, call };
	return script_start(process, envd, &script, err);
}

int
wrapped_signal(const struct envd *envd, const char *id, int64_t number, struct epp_call *call, struct abx_error *err)
{
	auto_free char *digits = xformat("%" PRId64, number);
	const struct script script = { wrapper_script(), CLOUD_ARGS("signal", id, digits), .user = "root",
		.call = call };
	int status = script_run(envd, &script, NULL, NULL, ABX_PROCESS, err);

	if (status == WRAPPER_STATUS_ENDED)
		return error_set(err, ABX_NO_RESOURCE, "the process has ended");
	return status == 0 ? 0 : error_wrap(err, "cannot send signal %s", digits);
}

static int
keep_ids(const void *bytes, size_t len, void *ids, struct abx_error *err)
{
	buf_add(ids, bytes, len);
	return ((struct buf *)ids)->len <= RUNNING_MAX ? 0 : error_set(err, ABX_PROCESS, "too many processes to list");
}

int
wrapped_list_running(const struct envd *envd, struct buf *ids, struct epp_call *call, struct abx_error *err)
{
	const struct script script = { wrapper_script(), CLOUD_ARGS("running"), .user = "root", .call = call };

	return script_run(envd, &script, keep_ids, ids, ABX_PROCESS, err) == 0 ? 0 : -1;
}

static const char *
variable_of(json_object *process, const char *name)
{
	return js_as_string(js_get(js_get(js_get(process, "config"), "envs"), name));
}

const char *
wrapped_id_of(json_object *process)
{
	const char *id = variable_of(process, "ABX_WRAPPER");

	return id != NULL && strlen(id) == WRAPPER_ID_SIZE - 1 ? id : NULL;
}

const char *
wrapped_command_of(json_object *process)
{
	return variable_of(process, "ABX_WORDS");
}
