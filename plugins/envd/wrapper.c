#include "plugins/envd/wrapper.h"

#include <inttypes.h>

#include "epp/text.h"
#include "plugins/embed.h"

#define MARK_START '\301' /* never part of UTF-8 */
#define ID_PREFIX "abx-"
#define WORDS_MAX (100 * KIB) /* Linux takes 128 KiB in one variable */
#define STATUS_ENDED 3
#define RUNNING_MAX MIB

EMBED(wrapper_script, "plugins/envd/wrapper.sh");

/* As far as they fit, the words stay out of the wrapper's arguments, where `pgrep -f` would find them. */
static void
split_words(const char *cmd, json_object *args, struct buf *words, struct strv *rest)
{
	bool fits = true;

	text_add_shell_word(words, cmd);
	js_foreach (arg, args) {
		size_t before = words->len;

		if (fits)
			text_add_shell_word(words, js_as_string(arg));
		if (fits && !(fits = words->len <= WORDS_MAX))
			words->len = before;
		if (!fits)
			strv_push(rest, xstrdup(js_as_string(arg)));
	}
}

int
wrapper_start(struct wrapper *wrapper, struct script_process *process, const struct envd *envd, const char *cmd,
    json_object *args, int64_t timeout_s, struct script how, struct abx_error *err)
{
	auto_json json_object *envs = js_copy(how.envs);
	auto_buf struct buf words = { 0 };
	auto_strv struct strv argv = { 0 };

	memcpy(wrapper->id, ID_PREFIX, sizeof(ID_PREFIX));
	random_name(wrapper->id + strlen(ID_PREFIX), sizeof(wrapper->id) - strlen(ID_PREFIX));
	strv_push(&argv, xstrdup("run"));
	strv_push(&argv, xformat("%" PRId64, timeout_s));
	strv_push(&argv, xstrdup(how.keeps_stdin ? "true" : "false")); /* envd before 0.3 always keeps it */
	split_words(cmd, args, &words, &argv);
	js_set(envs, JS_STR("ABX_WRAPPER", wrapper->id), JS_STR("ABX_WORDS", buf_text(&words)));
	how.text = wrapper_script;
	how.args = (const char *const *)argv.items;
	how.envs = envs;
	how.tag = wrapper->id;
	return script_start(process, envd, &how, err);
}

void
wrapper_release(struct wrapper *wrapper)
{
	buf_release(&wrapper->held[EPP_OUT]);
	buf_release(&wrapper->held[EPP_ERR]);
}

/* The mark, or as much of it as the bytes have room for. */
static const char *
find_mark(const struct wrapper *wrapper, const char *bytes, const char *end)
{
	for (const char *at = bytes; (at = memchr(at, MARK_START, end - at)) != NULL; at++)
		if (memcmp(at + 1, wrapper->id, min_size(end - at - 1, sizeof(wrapper->id) - 1)) == 0)
			return at;
	return NULL;
}

void
wrapper_sift(struct wrapper *wrapper, enum epp_channel channel, struct buf *output)
{
	struct buf *held = &wrapper->held[channel];
	/* The mark is written in one piece, so only a read that fills envd's buffer, of whole KiB, can cut it. */
	bool may_be_cut = output->len % KIB == 0 || held->len > 0;

	if (wrapper->marked[channel]) {
		output->len = 0;
		return;
	}
	if (held->len > 0) {
		buf_add(held, output->data, output->len);
		buf_release(output);
		*output = *held;
		*held = (struct buf){ 0 };
	}

	const char *end = buf_text(output) + output->len, *mark = find_mark(wrapper, output->data, end);
	if (mark != NULL && end - mark >= WRAPPER_MARK_LEN) {
		const char *ending = mark + sizeof(wrapper->id);

		wrapper->marked[channel] = true;
		wrapper->timed_out = ending[0] == 'T';
		wrapper->exit_code = strtol((char[]){ ending[1], ending[2], ending[3], '\0' }, NULL, 10);
		output->len = mark - output->data;
	} else if (mark != NULL && may_be_cut) {
		buf_add(held, mark, end - mark);
		output->len = mark - output->data;
	}
}

int
wrapper_signal(const struct envd *envd, const char *id, int64_t number, struct epp_call *call, struct abx_error *err)
{
	auto_free char *digits = xformat("%" PRId64, number);
	const struct script script = { wrapper_script, CLOUD_ARGS("signal", id, digits), .user = "root", .call = call };
	int status = script_run(envd, &script, NULL, NULL, ABX_PROCESS, err);

	if (status == STATUS_ENDED)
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
wrapper_list_running(const struct envd *envd, struct buf *ids, struct epp_call *call, struct abx_error *err)
{
	const struct script script = { wrapper_script, CLOUD_ARGS("running"), .user = "root", .call = call };

	return script_run(envd, &script, keep_ids, ids, ABX_PROCESS, err) == 0 ? 0 : -1;
}

static const char *
variable_of(json_object *process, const char *name)
{
	return js_as_string(js_get(js_get(js_get(process, "config"), "envs"), name));
}

const char *
wrapper_id_of(json_object *process)
{
	const char *id = variable_of(process, "ABX_WRAPPER");

	return id != NULL && strlen(id) == WRAPPER_ID_SIZE - 1 ? id : NULL;
}

const char *
wrapper_command_of(json_object *process)
{
	return variable_of(process, "ABX_WORDS");
}
