#include "plugins/envd/wrapped.h"

#include <inttypes.h>

#define RUNNING_MAX MIB

int
wrapped_start(struct wrapper *wrapper, struct script_process *process, const struct envd *envd, const char *cmd,
    json_object *args, int64_t timeout_s, struct script how, struct abx_error *err)
{
	auto_json json_object *envs = js_copy(envd->envs);
	auto_strv struct strv argv = { 0 };

	js_foreach_member (variable, how.envs)
		js_set(envs, JS_REF(variable.key, variable.value));
	wrapper_prepare(wrapper, cmd, args, timeout_s, how.keeps_stdin, &argv, envs);
	how.text = wrapper_script();
	how.args = (const char *const *)argv.items;
	how.envs = envs;
	how.tag = wrapper->id;
	return script_start(process, envd, &how, err);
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
