#include "plugins/cloud/interpreter.h"

struct interpreter {
	const struct interpreter_driver *driver;
	const void *server;
};

static json_object *
convert(json_object *context)
{
	return js_object(JS_REF("contextId", js_get(context, "id")), JS_REF("language", js_get(context, "language")),
	    JS_OPTIONAL(JS_REF("cwd", js_get(context, "cwd"))));
}

static json_object *
make_context(struct interpreter interpreter, const char *language, struct abx_error *err)
{
	auto_json json_object *context = interpreter.driver->create_context(interpreter.server, language, err);

	if (js_as_string(js_get(context, "id")) != NULL)
		return convert(context);
	if (context != NULL)
		error_set(err, ABX_PROVIDER, "the code interpreter gave its new context no id");
	return NULL;
}

static int
create_context(struct interpreter interpreter, struct epp_call *call, struct abx_error *err)
{
	const char *language = EPP_CODE_LANGUAGE_DEFAULT;

	if (js_read(call->params, err, JS_FIELD("language", &language)) < 0)
		return -1;
	return (call->result = make_context(interpreter, language, err)) != NULL ? 0 : -1;
}

static int
list_contexts(struct interpreter interpreter, struct epp_call *call, struct abx_error *err)
{
	auto_json json_object *listed = interpreter.driver->list_contexts(interpreter.server, call, err);

	if (listed == NULL)
		return -1;
	if (!js_is(listed, json_type_array))
		return error_set(err, ABX_PROVIDER, "the code interpreter's answer is no list");

	json_object *contexts = js_array();
	js_foreach (context, listed)
		js_append(contexts, convert(context));
	call->result = js_object(JS_OWN("contexts", contexts));
	return 0;
}

static int
change_context(struct interpreter interpreter, struct epp_call *call, struct abx_error *err)
{
	const char *id;

	if (js_read(call->params, err, JS_FIELD("context_id", &id, .required = true)) < 0)
		return -1;
	if (streq(call->method, "code.context.delete"))
		return interpreter.driver->delete_context(interpreter.server, id, err);
	call->result = js_object(JS_STR("contextId", id));
	return interpreter.driver->restart_context(interpreter.server, id, err);
}

static int
execute(struct interpreter interpreter, struct cell *cell, struct abx_error *err)
{
	cell->deadline_ms = monotonic_ms() + cell->timeout_s * 1000;
	cell->call->result = js_object(JS_INT("exit_code", 0));
	return interpreter.driver->execute(interpreter.server, cell, err);
}

/* Every context keeps its state, so a stateless run gets one of its own. */
static int
execute_alone(struct interpreter interpreter, struct cell cell, struct abx_error *err)
{
	auto_json json_object *context = make_context(interpreter, cell.language, err);
	struct abx_error ignored;

	if (context == NULL)
		return -1;
	cell.context_id = js_as_string(js_get(context, "contextId"));

	int status = execute(interpreter, &cell, err);
	/* Code that ignores its interrupt holds the deletion up. */
	if (status < 0 && err->code == ABX_COMMAND_TIMEOUT)
		epp_answer_error(cell.call, err);
	interpreter.driver->delete_context(interpreter.server, cell.context_id, &ignored);
	return status;
}

static int
run(struct interpreter interpreter, struct epp_call *call, struct abx_error *err)
{
	struct cell cell = { call, .language = EPP_CODE_LANGUAGE_DEFAULT, .timeout_s = EPP_CODE_TIMEOUT_DEFAULT_S };
	const char *mode = "stateless";

	if (js_read(call->params, err, JS_FIELD("code", &cell.code, .required = true),
		JS_FIELD("language", &cell.language), JS_FIELD("mode", &mode, .choices = EPP_CODE_MODES),
		JS_FIELD("context_id", &cell.context_id), JS_FIELD("envs", &cell.envs, .shape = JS_ENVIRONMENT),
		JS_FIELD("timeout", &cell.timeout_s, .min = 1, .max = INT32_MAX),
		JS_FIELD("interrupt_on_cancel", &cell.interrupt_on_cancel)) < 0)
		return -1;
	if ((cell.is_rich = js_has(cell.envs, EPP_CODE_RICH)))
		js_remove(cell.envs, EPP_CODE_RICH);
	if (interpreter.driver->check != NULL && interpreter.driver->check(&cell, err) < 0)
		return -1;
	if (cell.context_id == NULL && streq(mode, "stateless"))
		return execute_alone(interpreter, cell, err);
	return execute(interpreter, &cell, err);
}

int
interpreter_serve(
    const struct interpreter_driver *driver, const void *server, struct epp_call *call, struct abx_error *err)
{
	struct interpreter interpreter = { driver, server };

	if (streq(call->method, "code.run"))
		return run(interpreter, call, err);
	if (streq(call->method, "code.context.create"))
		return create_context(interpreter, call, err);
	if (streq(call->method, "code.context.list"))
		return list_contexts(interpreter, call, err);
	return change_context(interpreter, call, err);
}
