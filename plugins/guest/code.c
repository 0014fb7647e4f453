#include "plugins/guest/code.h"

#include "plugins/guest/context.h"

#define CONTEXTS_MAX 256
#define CONTEXT_NAME_SIZE 13
#define START_TIMEOUT_S 30

static struct context *
find(const char *id)
{
	struct context *context;

	TAILQ_FOREACH (context, &contexts, entry)
		if (context->id != NULL && streq(context->id, id))
			return context;
	return NULL;
}

static struct context *
find_named(struct job *job, struct abx_error *err)
{
	const char *id;

	if (js_read(job->params, err, JS_FIELD("context_id", &id, .required = true)) < 0)
		return NULL;

	struct context *context = find(id);
	if (context == NULL) {
		error_set(err, ABX_NO_RESOURCE, "the sandbox has no such context: %.80s", id);
		error_suggest(err, "List the sandbox's contexts, or create one.");
	}
	return context;
}

static const struct language *
read_language(struct job *job, struct abx_error *err)
{
	const char *name = EPP_CODE_LANGUAGE_DEFAULT;

	return js_read(job->params, err, JS_FIELD("language", &name)) < 0 ? NULL : language_find(name, err);
}

static struct context *
create(const char *id, const struct language *language, struct abx_error *err)
{
	struct context *context;
	struct user user;
	int count = 0;

	TAILQ_FOREACH (context, &contexts, entry)
		count += context->id != NULL;
	if (id != NULL && count >= CONTEXTS_MAX) {
		error_set(err, ABX_QUOTA, "the sandbox is at its limit of %d contexts", CONTEXTS_MAX);
		error_suggest(err, "Delete contexts that you no longer need.");
		return NULL;
	}
	return setup_find_user(NULL, &user, err) < 0 ? NULL : context_new(id, language, &user);
}

static struct context *
choose_context(struct job *job, const char *mode, struct abx_error *err)
{
	/* Clients send their default language beside a context of another. */
	if (js_get(job->params, "context_id") != NULL)
		return find_named(job, err);

	const struct language *language = read_language(job, err);
	if (language == NULL)
		return NULL;
	if (streq(mode, "stateless"))
		return create(NULL, language, err);

	auto_free char *id = xformat("default-%s", language->name);
	struct context *context = find(id);
	return context != NULL ? context : create(id, language, err);
}

int
code_run(struct job *job, struct abx_error *err)
{
	const char *code = "", *mode = "stateless";
	int64_t timeout_s = EPP_CODE_TIMEOUT_DEFAULT_S;
	json_object *env = NULL;
	struct context *context;

	if (js_read(job->params, err, JS_FIELD("code", &code), JS_FIELD("mode", &mode, .choices = EPP_CODE_MODES),
		JS_FIELD("envs", &env, .shape = JS_ENVIRONMENT),
		JS_FIELD("timeout", &timeout_s, .min = 1, .max = INT32_MAX)) < 0 ||
	    (context = choose_context(job, mode, err)) == NULL)
		return -1;
	/* The first frame always fits the socket, and the context notices a link that has broken. */
	job_open(job, NULL, err);
	context_enqueue(context, job, code, env, timeout_s);
	return 0;
}

int
code_create_context(struct job *job, struct abx_error *err)
{
	const struct language *language = read_language(job, err);
	char name[CONTEXT_NAME_SIZE];

	random_name(name, sizeof(name));

	auto_free char *id = xformat("ctx-%s", name);
	struct context *context = language != NULL ? create(id, language, err) : NULL;
	if (context == NULL)
		return -1;
	context_enqueue(context, job, NULL, NULL, START_TIMEOUT_S);
	return 0;
}

int
code_list_contexts(struct job *job, struct abx_error *)
{
	json_object *list = js_array();
	struct context *context;

	/* CONTEXTS_MAX keeps this within what the socket takes at once. */
	TAILQ_FOREACH (context, &contexts, entry)
		if (context->id != NULL)
			js_append(list, context_describe(context));
	job->result = js_object(JS_OWN("contexts", list));
	return 0;
}

int
code_restart_context(struct job *job, struct abx_error *err)
{
	struct context *context = find_named(job, err);

	if (context == NULL)
		return -1;
	context_reset(context, "restarted");
	context_enqueue(context, job, NULL, NULL, START_TIMEOUT_S);
	return 0;
}

int
code_delete_context(struct job *job, struct abx_error *err)
{
	struct context *context = find_named(job, err);

	if (context == NULL)
		return -1;
	context_free(context, "deleted");
	return 0;
}
