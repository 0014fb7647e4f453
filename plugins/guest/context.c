#include "plugins/guest/context.h"

#include <inttypes.h>

#include "plugins/guest/caller.h"
#include "plugins/guest/command.h"

#define INTERRUPT_GRACE_S 2

struct run {
	TAILQ_ENTRY(run) entry;
	struct context *context;
	struct caller *caller;
	json_object *params, *env; /* env and code are lent from params */
	const char *code;
	struct watcher timer;
	int64_t timeout_s, oom_kills;
	bool started, timed_out, abandoned, state_lost;
	json_object *reply;
};

struct context_list contexts = TAILQ_HEAD_INITIALIZER(contexts);

static void advance(struct context *context);

static void
finish(struct run *run, json_object *result, const struct abx_error *err)
{
	/* Its caller will not hear of the loss, so the next one must. */
	if (run->abandoned && run->context->kernel == NULL)
		run->context->state_lost = true;
	caller_answer(run->caller, result, err);
	TAILQ_REMOVE(&run->context->runs, run, entry);
	watcher_close(&run->timer);
	js_release(&run->params);
	js_release(&run->reply);
	free(run);
}

static void
fail_all(struct context *context, const struct abx_error *err)
{
	struct run *run, *next;

	TAILQ_FOREACH_SAFE (run, &context->runs, entry, next)
		finish(run, NULL, err);
}

static void
drop_kernel(struct context *context)
{
	kernel_free(take(&context->kernel));
	context->has_state = context->state_lost = false;
}

/* outcome goes on from "the code timed out after 1 s and". */
static void
finish_timed_out(struct run *run, const char *outcome)
{
	struct abx_error err;

	error_set(&err, ABX_COMMAND_TIMEOUT, "the code timed out after %" PRId64 " s and %s", run->timeout_s, outcome);
	finish(run, NULL, &err);
}

/* Only the members that a kernel may set are taken from its reply; the engine checks them. */
static void
finish_replied(struct run *run, json_object *exit_code)
{
	auto_json json_object *result =
	    js_object(JS_REF("exit_code", exit_code), JS_BOOL("state_lost", run->state_lost));

	for (const char *const *key = JS_CHOICES("text", "truncated", "output_files"); *key != NULL; key++)
		js_set(result, JS_OPTIONAL(JS_REF(*key, js_get(run->reply, *key))));
	finish(run, result, NULL);
}

static struct run *
current_run(struct context *context)
{
	struct run *run = TAILQ_FIRST(&context->runs);

	return run != NULL && run->started ? run : NULL;
}

static void
on_idle(json_object *reply, void *arg)
{
	struct context *context = arg;
	struct run *run = current_run(context);

	context->established = true;
	if (run != NULL) {
		run->reply = js_ref(reply);
		/* A stateless run goes on until its interpreter has closed its files and exited. */
		if (context->id == NULL)
			return;
		if (run->timed_out)
			finish_timed_out(run, "was interrupted; the context keeps its state");
		else
			finish_replied(run, js_get(reply, "exit_code"));
	}
	advance(context);
}

static void
finish_with_kernel(struct run *run, int exit_code)
{
	auto_json json_object *own_code = js_int(exit_code);
	bool in_context = run->context->id != NULL;

	if (run->timed_out) {
		finish_timed_out(run, "its interpreter ended; the context has lost its state");
		return;
	}
	if (exit_code != 0 && command_count_oom_kills() > run->oom_kills)
		caller_note(run->caller, COMMAND_OOM_NOTE);
	if (in_context) {
		auto_free char *note = xformat(
		    "abx: the interpreter ended with exit code %d, and the context has lost its state\n", exit_code);

		caller_note(run->caller, note);
		run->state_lost = true;
	}
	finish_replied(run, exit_code == 0 && run->reply != NULL ? js_get(run->reply, "exit_code") : own_code);
}

static void
on_ended(int exit_code, json_object *reply, const struct abx_error *err, void *arg)
{
	struct context *context = arg;
	struct run *run = current_run(context);
	bool untold = run == NULL && (context->has_state || context->state_lost);

	if (run != NULL && run->reply == NULL)
		run->reply = js_ref(reply);
	drop_kernel(context);
	context->state_lost = untold;
	if (run == NULL && err != NULL)
		fail_all(context, err);
	else if (err != NULL)
		finish(run, NULL, err);
	else if (run != NULL)
		finish_with_kernel(run, exit_code);
	advance(context);
}

/* Hand the run to the idle kernel, or finish it. */
static void
start(struct run *run)
{
	struct context *context = run->context;
	const char *pipes[2];
	struct abx_error err;

	if (run->code == NULL) {
		auto_json json_object *description = context_describe(context);

		finish(run, description, NULL);
		return;
	}
	if (caller_capture(run->caller, &context->user, pipes, &err) < 0) {
		finish(run, NULL, &err);
		return;
	}
	if (context->state_lost)
		caller_note(
		    run->caller, "abx: the interpreter ended before this run, and the context has lost its state\n");
	run->state_lost = context->state_lost;
	run->started = context->has_state = true;
	context->state_lost = false;
	run->oom_kills = command_count_oom_kills();
	kernel_send(context->kernel, run->code, run->env, pipes, context->id == NULL);
}

/* Do whatever can be done next, which may be to free the context. */
static void
advance(struct context *context)
{
	static const struct kernel_hooks hooks = { on_idle, on_ended };
	struct run *run = TAILQ_FIRST(&context->runs), *next;
	struct abx_error err;

	if (run != NULL && context->kernel == NULL) {
		/* So that such variables as PATH and PYTHONPATH count, where the interpreter is the run's own. */
		json_object *env = context->id == NULL ? run->env : NULL;

		if ((context->kernel = kernel_start(context->language, &context->user, env, &hooks, context, &err)) ==
		    NULL)
			fail_all(context, &err);
	}
	TAILQ_FOREACH_SAFE (run, &context->runs, entry, next) {
		if (!kernel_is_idle(context->kernel))
			break;
		start(run);
	}
	if (TAILQ_EMPTY(&context->runs) && (context->id == NULL || !context->established))
		context_free(context, "deleted");
}

static void
interrupt(struct run *run)
{
	run->timed_out = true;
	kernel_interrupt(run->context->kernel);
	watcher_set_timer(&run->timer, INTERRUPT_GRACE_S);
}

static void
on_timer(struct watcher *timer, uint32_t)
{
	struct run *run = container_of(timer, struct run, timer);
	struct context *context = run->context;

	if (!run->started) {
		finish_timed_out(run,
		    current_run(context) != NULL ? "never ran: the context was busy"
						 : "never ran: its interpreter was still starting");
	} else if (context->id != NULL && !run->timed_out) {
		interrupt(run);
	} else {
		drop_kernel(context);
		finish_timed_out(run,
		    context->id == NULL
			? "was killed"
			: "was killed, as an interrupt did not stop it; the context has lost its state");
	}
	advance(context);
}

/* Code that has started in a context runs on, unless its caller chose otherwise: stopping it could cost the state. */
static void
on_hung_up(void *arg)
{
	struct run *run = arg;
	struct context *context = run->context;

	run->abandoned = run->started;
	if (!run->started || context->id == NULL) {
		finish(run, NULL, NULL);
		advance(context);
	} else if (!run->timed_out && js_is_bool(js_get(run->params, "interrupt_on_cancel"), true)) {
		interrupt(run);
	}
}

void
context_enqueue(struct context *context, struct job *job, const char *code, json_object *env, int64_t timeout_s)
{
	struct run *run = xalloc(sizeof(*run));
	struct abx_error err;

	*run = (struct run){ .context = context,
		.caller = caller_new(job, on_hung_up, run),
		.params = js_ref(job->params),
		.env = env,
		.code = code,
		.timer = { .fd = -1, .ready = on_timer },
		.timeout_s = timeout_s };
	TAILQ_INSERT_TAIL(&context->runs, run, entry);
	if (watcher_set_timer(&run->timer, timeout_s) < 0) {
		error_errno(&err, ABX_EXECUTION, "the sandbox cannot take another run");
		finish(run, NULL, &err);
	}
	advance(context);
}

struct context *
context_new(const char *id, const struct language *language, const struct user *user)
{
	struct context *context = xalloc(sizeof(*context));

	*context = (struct context){ .id = xstrdup(id), .language = language, .user = *user };
	TAILQ_INIT(&context->runs);
	TAILQ_INSERT_TAIL(&contexts, context, entry);
	return context;
}

void
context_reset(struct context *context, const char *what_happened)
{
	struct abx_error err;

	drop_kernel(context);
	error_set(&err, ABX_CODE_EXECUTION, "the context was %s before the code had finished", what_happened);
	error_suggest(&err, "Run the code again if it is still wanted.");
	fail_all(context, &err);
	context->state_lost = false;
}

void
context_free(struct context *context, const char *what_happened)
{
	context_reset(context, what_happened);
	TAILQ_REMOVE(&contexts, context, entry);
	free(context->id);
	free(context);
}

json_object *
context_describe(const struct context *context)
{
	const struct run *run;
	int64_t runs = 0;

	TAILQ_FOREACH (run, &context->runs, entry)
		runs += run->code != NULL;
	return js_object(
	    JS_STR("contextId", context->id), JS_STR("language", context->language->name), JS_INT("pending", runs));
}
