#include "engine/create.h"

#include "engine/log.h"
#include "engine/record.h"

struct creation {
	struct op *waiter; /* the request's; NULL once its client has gone */
	struct account *account;
	struct child *child;
	json_object *params;
	int64_t timeout_ms;
	struct op op;
};

static void
creation_end(struct creation *creation, json_object *sandbox, const struct abx_error *err)
{
	if (creation->waiter != NULL)
		op_finish(creation->waiter, sandbox, err);
	child_release(&creation->child);
	account_release(&creation->account);
	js_release(&creation->params);
	free(creation);
}

static void
on_orphan_killed(json_object *, const struct abx_error *err, void *arg)
{
	if (err != NULL)
		log_line("cannot kill a sandbox whose creator has gone: %s", err->msg);
	creation_end(arg, NULL, NULL);
}

static void
on_created(json_object *record, const struct abx_error *err, void *arg)
{
	struct creation *creation = arg;
	struct abx_error fault;
	auto_json json_object *sandbox =
	    err == NULL ? record_sandbox(record, creation->account->launch.plugin->manifest->id, &fault) : NULL;

	if (sandbox == NULL) {
		if (err == NULL)
			error_recode(&fault, ABX_PROTOCOL, "the provider's answer");
		creation_end(creation, NULL, err != NULL ? err : &fault);
		return;
	}

	const char *id = js_as_string(js_get(sandbox, "sandbox_id"));
	if (creation->waiter != NULL) {
		session_adopt(creation->account, id, creation->child);
		creation_end(creation, sandbox, NULL);
		return;
	}

	auto_json json_object *params = js_object(JS_STR("sandbox_id", id));
	rpc_call(creation->child->peer, &creation->op, "sandbox.kill", params, child_call_timeout_ms(creation->child),
	    on_orphan_killed, creation);
}

static void
on_child(json_object *, const struct abx_error *err, void *arg)
{
	struct creation *creation = arg;

	if (err != NULL || creation->waiter == NULL)
		creation_end(creation, NULL, err);
	else
		rpc_call(creation->child->peer, &creation->op, "sandbox.create", creation->params, creation->timeout_ms,
		    on_created, creation);
}

static void
abandon(struct op *waiter)
{
	((struct creation *)waiter->finisher)->waiter = NULL;
}

static void
reply_created(json_object *sandbox, const struct abx_error *err, void *arg)
{
	if (err != NULL)
		request_fail(arg, err);
	else
		request_reply(arg, 201, js_ref(sandbox));
}

static json_object *
positive_or_null(int64_t number)
{
	return number > 0 ? js_int(number) : NULL;
}

static json_object *
read_params(struct request *req, double *ret_request_timeout, struct abx_error *err)
{
	const char *template = NULL, *gpu = NULL;
	int64_t timeout = EPP_LIFETIME_DEFAULT_S, cpu = 0, memory = 0, disk = 0;
	json_object *metadata = NULL, *envs = NULL, *volumes = NULL, *options = req->account->launch.settings.options;
	bool secure;

	if (js_read(req->body, err, JS_FIELD("template", &template),
		JS_FIELD("timeout", &timeout, .min = 1, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("request_timeout", ret_request_timeout, .max = EPP_LIFETIME_MAX_S),
		JS_FIELD("metadata", &metadata, .shape = JS_STRING_MAP),
		JS_FIELD("envs", &envs, .shape = JS_ENVIRONMENT), JS_FIELD("cpu", &cpu, .min = 1, .max = INT32_MAX),
		JS_FIELD("memory", &memory, .min = 1, .max = INT32_MAX),
		JS_FIELD("disk", &disk, .min = 1, .max = INT32_MAX), JS_FIELD("gpu", &gpu), JS_FIELD("secure", &secure),
		JS_FIELD("volume_mounts", &volumes, .shape = JS_STRING_MAP)) < 0)
		return NULL;
	if (js_get(req->body, "request_timeout") != NULL && *ret_request_timeout <= 0) {
		error_set(err, ABX_BAD_VALUE, "\"request_timeout\" must be above 0");
		return NULL;
	}
	if (js_count(volumes) > 0) {
		error_set(err, ABX_UNSUPPORTED, "the provider %s does not support volume_mounts",
		    req->account->launch.plugin->manifest->id);
		return NULL;
	}
	return js_object(JS_STR("template", is_set(template) ? template : "base"), JS_INT("timeout", timeout),
	    JS_OWN("metadata", js_copy(metadata)), JS_OWN("envs", js_copy(envs)), JS_OWN("cpu", positive_or_null(cpu)),
	    JS_OWN("memory", positive_or_null(memory)), JS_OWN("disk", positive_or_null(disk)),
	    JS_STR("gpu", is_set(gpu) ? gpu : NULL), JS_REF("request_timeout", js_get(req->body, "request_timeout")),
	    JS_OPTIONAL(JS_REF("secure", js_get(req->body, "secure"))),
	    JS_OPTIONAL(JS_REF("options", js_count(options) > 0 ? options : NULL)));
}

int
create_sandbox(struct request *req, struct abx_error *err)
{
	double request_timeout = 0;
	json_object *params = read_params(req, &request_timeout, err);

	if (params == NULL)
		return -1;

	struct creation *creation = xalloc(sizeof(*creation));
	creation->waiter = &req->op;
	creation->account = account_ref(req->account);
	creation->child = account_session_child(req->account);
	creation->params = params;
	creation->timeout_ms =
	    request_timeout > 0 ? (int64_t)(request_timeout * 1000) + 1 : child_call_timeout_ms(creation->child);
	op_begin(&req->op, reply_created, req, abandon, creation);
	child_await(creation->child, &creation->op, on_child, creation);
	return 0;
}
