#include "cli/e2b/as_user.h"

#include "cli/e2b/errand.h"
#include "cli/e2b/watcher.h"
#include "epp/shell_verbs.h"

#define ANY_SIZE "9223372036854775807"
#define SUFFIX_SIZE 17

json_object *
as_user_describe(const struct connection *engine, const char *user, const char *path, struct abx_error *err)
{
	auto_buf struct buf text = { 0 };

	if (errand_run(engine, user, JS_CHOICES("describe", path), &text, err) < 0) {
		if (err->code == ABX_BAD_PATH) /* as for what lies below a file */
			err->code = ABX_NO_FILE;
		return NULL;
	}

	char *cursor = buf_text(&text);
	json_object *entry = shell_verbs_read_entry(&cursor, text.data + text.len, "");
	if (entry == NULL)
		error_set(err, ABX_FILE, "stat does not describe %s", path);
	return entry;
}

int
as_user_list(struct call *call, const char *path, const char *depth, json_object *(*convert)(json_object *entry),
    struct abx_error *err)
{
	auto_buf struct buf text = { 0 }, answer = { 0 };
	auto_strv struct strv rows = { 0 }; /* each entry's path, by which they are sorted, a NUL, and its JSON */

	if (errand_run(call->engine, call->user, JS_CHOICES("walk", path, depth), &text, err) < 0)
		return -1;

	char *folder = buf_text(&text), *cursor = folder + strlen(folder) + 1;
	for (json_object *entry; (entry = shell_verbs_read_entry(&cursor, folder + text.len, folder)) != NULL;
	     js_release(&entry)) {
		auto_json json_object *converted = convert(entry);
		struct buf row = { 0 };

		buf_add_text(&row, js_as_text(js_get(entry, "path")));
		buf_add_byte(&row, '\0');
		js_write(&row, converted);
		strv_push(&rows, buf_take(&row));
	}
	strv_sort(&rows);
	buf_add_text(&answer, "{\"entries\":[");
	for (size_t i = 0; i < rows.count; i++)
		buf_printf(&answer, "%s%s", i > 0 ? "," : "", strchr(rows.items[i], '\0') + 1);
	buf_add_text(&answer, "]}");
	return call_reply_text(call, 200, "application/json", &answer);
}

int
as_user_download(struct call *call, const char *path, struct abx_error *err)
{
	auto_errand struct errand errand = { 0 };
	const void *bytes;
	ssize_t len;

	if (errand_start(&errand, call->engine, call->user, JS_CHOICES("fetch", path, ANY_SIZE), err) < 0)
		return -1;
	while ((len = errand_read(&errand, &bytes, err)) > 0) {
		const char *content = bytes, *end = content + len;

		/* The content follows a head that ends with a NUL. */
		if (!call->streaming) {
			if ((content = memchr(bytes, '\0', len)) == NULL)
				continue;
			content++;
			call_stream(call, "application/octet-stream", -1);
		}
		if (call_write(call, content, end - content, err) < 0)
			return -1;
	}
	return (int)len;
}

static int
fill(struct call *call, struct errand *receiver, struct inlet content, struct abx_error *err)
{
	auto_free char *route = xformat("%s/stdin", receiver->route);
	auto_exchange struct exchange *input =
	    exchange_open(call->engine, err, "PUT", route, .query = "close=true", .streams_body = true);
	bool sent = input != NULL && inlet_pour(content, input, err) == 0 && exchange_finish(input, NULL, err) == 0;

	/* A receiver that has stopped reading can tell why. */
	if (!sent && err->code != ABX_PROCESS && err->code != ABX_NO_RESOURCE)
		return -1;
	return errand_finish(receiver, NULL, err) == 0 && sent ? 0 : -1;
}

static void
discard(struct call *call, const struct errand *receiver, const char *draft)
{
	struct abx_error ignored;

	fiber_shield(true);
	http_call(call->engine, NULL, &ignored, "DELETE", receiver->route);
	errand_run(call->engine, call->user, JS_CHOICES("discard", draft), NULL, &ignored);
	fiber_shield(false);
}

int
as_user_upload(struct call *call, const char *path, struct inlet content, struct abx_error *err)
{
	const char *name = shell_verbs_name_in(path);
	char suffix[SUFFIX_SIZE];

	if (shell_verbs_check_writable(path, err) < 0)
		return -1;
	random_name(suffix, sizeof(suffix));

	auto_free char *draft = xformat("%.*s" SHELL_VERBS_DRAFT_PREFIX "%s", (int)(name - path), path, suffix);
	auto_errand struct errand receiver = { .takes_input = true };
	fiber_shield(true);
	int status = errand_start(&receiver, call->engine, call->user, JS_CHOICES("receive", draft), err);
	fiber_shield(false);
	if (status < 0)
		return -1;
	if (fill(call, &receiver, content, err) == 0) {
		watcher_expect_upload(call->memo, path);
		if (errand_run(call->engine, call->user, JS_CHOICES("commit", draft, name, ""), NULL, err) == 0)
			return 0;
	}
	discard(call, &receiver, draft);
	return error_wrap(err, "cannot write %s", path);
}
