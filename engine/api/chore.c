#include "engine/api/chore.h"

#include "engine/state/names.h"
#include "engine/system/log.h"

static void
tell_client(json_object *reply, const struct abx_error *err, void *arg)
{
	if (err != NULL)
		request_fail(arg, err);
	else
		request_reply(arg, (int)js_as_number(js_get(reply, "status")), js_ref(js_get(reply, "body")));
}

void *
chore_begin(struct request *req, size_t size, void (*release)(struct chore *chore))
{
	struct chore *chore = xalloc(size);

	chore->account = account_ref(req->account);
	chore->child = child_ref(req->child);
	chore->provider = req->account->provider;
	chore->capabilities = req->child->capabilities;
	chore->step.chore = chore;
	chore->release = release;
	TAILQ_INIT(&chore->client);
	op_queue_add(&chore->client, &req->op, tell_client, req);
	return chore;
}

static void
send_step(json_object *, const struct abx_error *err, void *arg)
{
	struct step *step = arg;
	struct child *child = step->chore->child;
	auto_json json_object *params = take(&step->params);

	if (err != NULL)
		step->done(NULL, err, step);
	else
		rpc_call(child->peer, &step->op, step->method, params,
		    step->timeout_ms > 0 ? step->timeout_ms : child_call_timeout_ms(child), step->done, step);
}

void
step_call(struct step *step, const char *method, json_object *params, int64_t timeout_ms, op_done_fn *done)
{
	step->method = method;
	step->params = params;
	step->timeout_ms = timeout_ms;
	step->done = done;
	child_await(step->chore->child, &step->op, send_step, step);
}

bool
chore_awaited(struct chore *chore)
{
	return request_awaits(&chore->client);
}

static void
end(struct chore *chore, json_object *reply, const struct abx_error *err)
{
	if (err != NULL && TAILQ_EMPTY(&chore->client))
		log_line("after its client had gone: %s", err->msg);
	names_release(&chore->entry);
	op_queue_finish(&chore->client, reply, err);
	if (chore->release != NULL)
		chore->release(chore);
	js_release(&chore->stock);
	js_release(&chore->doomed);
	child_release(&chore->child);
	account_release(&chore->account);
	free(chore);
}

void
chore_reply(struct chore *chore, int status, json_object *body)
{
	auto_json json_object *reply = js_object(JS_INT("status", status), JS_OWN("body", body));

	end(chore, reply, NULL);
}

void
chore_fail(struct chore *chore, const struct abx_error *err)
{
	end(chore, NULL, err);
}

void
chore_reply_ok(struct chore *chore, const struct abx_error *err)
{
	if (err != NULL)
		chore_fail(chore, err);
	else
		chore_reply(chore, 200, js_object(JS_BOOL("ok", true)));
}
