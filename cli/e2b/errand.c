#include "cli/e2b/errand.h"

#include "cli/job.h"
#include "epp/base64.h"
#include "epp/shell_verbs.h"

#define OUTPUT_MAX (64 * MIB)
#define COMPLAINT_MAX (4 * KIB)

void
errand_release(struct errand *errand)
{
	sse_release(&errand->sse);
	buf_release(&errand->output);
	buf_release(&errand->complaint);
	free(errand->route);
}

static json_object *
next_event(struct errand *errand, struct abx_error *err)
{
	json_object *event = NULL;

	if (sse_next(&errand->sse, &event, err) == 0)
		error_set(err, ABX_CONNECTION, "the work on %s broke off", errand->subject);
	return event;
}

int
errand_start(struct errand *errand, const struct connection *engine, const char *user, const char *const *words,
    struct abx_error *err)
{
	json_object *args = js_strings(JS_CHOICES("-c", shell_verbs_script(), "sh"));

	for (const char *const *word = words; *word != NULL; word++)
		js_append(args, js_string(*word));

	auto_json json_object *body = js_object(JS_STR("cmd", "/bin/sh"), JS_OWN("args", args), JS_STR("user", user),
	    JS_BOOL("stdin", errand->takes_input), JS_INT("timeout", 0), JS_STR("encoding", "base64"));
	errand->subject = words[1];
	errand->sse =
	    (struct sse){ exchange_open(engine, err, "POST", "/commands/stream", .body = body), .has_base64 = true };

	auto_json json_object *first = errand->sse.exchange != NULL ? next_event(errand, err) : NULL;
	if (first == NULL)
		return -1;
	errand->route = job_route(js_as_text(js_get(first, "pid")), "");
	return 0;
}

static int
judge(struct errand *errand, int status, struct abx_error *err)
{
	const char *complaint = buf_text(&errand->complaint);

	sse_finish(&errand->sse);
	if (status == 0)
		return 0;
	error_set(err, ABX_FILE, "%.*s", (int)strcspn(complaint, "\n"), complaint);
	shell_verbs_classify(status, err);
	return error_wrap(err, "%s", errand->subject);
}

ssize_t
errand_read(struct errand *errand, const void **ret_bytes, struct abx_error *err)
{
	for (errand->output.len = 0; errand->output.len == 0;) {
		auto_json json_object *event = next_event(errand, err);

		if (event == NULL)
			return -1;

		const char *type = js_as_text(js_get(event, "type"));
		struct js_bytes data =
		    errand->sse.base64.len > 0 ? errand->sse.base64 : js_as_bytes(js_get(event, "data"));
		if (streq(type, "gap") || js_is_bool(js_get(event, "truncated"), true))
			return error_set(err, ABX_FILE, "the provider has lost a part of %s", errand->subject);
		if (streq(type, "exit"))
			return judge(errand, (int)js_as_number(js_get(event, "exit_code")), err);
		if (streq(type, "stdout"))
			base64_parse(&errand->output, data.data, data.len);
		else if (errand->complaint.len < COMPLAINT_MAX)
			base64_parse(&errand->complaint, data.data, data.len);
	}
	*ret_bytes = errand->output.data;
	return (ssize_t)errand->output.len;
}

int
errand_finish(struct errand *errand, struct buf *output, struct abx_error *err)
{
	const void *bytes = NULL;
	ssize_t len;

	while ((len = errand_read(errand, &bytes, err)) > 0) {
		if (output != NULL && output->len + len > OUTPUT_MAX)
			return error_set(err, ABX_TOO_LARGE, "the listing of %s is over the limit of %zu MiB",
			    errand->subject, OUTPUT_MAX / MIB);
		if (output != NULL)
			buf_add(output, bytes, len);
	}
	return (int)len;
}

int
errand_run(const struct connection *engine, const char *user, const char *const *words, struct buf *output,
    struct abx_error *err)
{
	auto_errand struct errand errand = { 0 };

	return errand_start(&errand, engine, user, words, err) < 0 ? -1 : errand_finish(&errand, output, err);
}
