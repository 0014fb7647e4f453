#include "plugins/cloud/wrapper.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>

#include "epp/embed.h"
#include "epp/text.h"

#define MARK_START '\301' /* never part of UTF-8 */
#define ID_PREFIX "abx-"
#define WORDS_MAX (100 * KIB) /* Linux takes 128 KiB in one variable */

EMBED(wrapper_text, "plugins/cloud/wrapper.min");

const char *
wrapper_script(void)
{
	return wrapper_text;
}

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

/* A shell drops a variable whose name it cannot use, and resets a few, so env(1) has to set those. */
static void
add_odd_variables(json_object *envs)
{
	auto_buf struct buf words = { 0 };

	js_foreach_member (variable, envs) {
		auto_free char *assignment = xformat("%s=%s", variable.key, js_as_text(variable.value));

		if (fnmatch("[A-Za-z_]*([A-Za-z0-9_])", variable.key, FNM_EXTMATCH) != 0 ||
		    list_index(JS_CHOICES("IFS", "OPTIND", "PPID"), variable.key) >= 0)
			text_add_shell_word(&words, assignment);
	}
	js_set(envs, JS_OPTIONAL(JS_STR("ABX_ODD", words.len > 0 ? buf_text(&words) : NULL)));
}

void
wrapper_prepare(struct wrapper *wrapper, const struct command_params *command, struct strv *argv, json_object *envs)
{
	auto_buf struct buf words = { 0 };

	memcpy(wrapper->id, ID_PREFIX, sizeof(ID_PREFIX));
	random_name(wrapper->id + strlen(ID_PREFIX), sizeof(wrapper->id) - strlen(ID_PREFIX));
	strv_push(argv, xstrdup("run"));
	strv_push(argv, xformat("%" PRId64, command->timeout_s));
	strv_push(argv, xstrdup(command->keeps_stdin ? "true" : "false"));
	split_words(command->cmd, command->args, &words, argv);
	js_foreach_member (variable, command->env)
		js_set(envs, JS_REF(variable.key, variable.value));
	add_odd_variables(envs);
	js_set(envs, JS_STR("ABX_WRAPPER", wrapper->id), JS_STR("ABX_WORDS", buf_text(&words)));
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
wrapper_sift(struct wrapper *wrapper, enum epp_channel channel, struct buf *output, bool may_be_cut)
{
	struct buf *held = &wrapper->held[channel];

	if (wrapper->marked[channel]) {
		output->len = 0;
		return;
	}
	if (held->len > 0) {
		may_be_cut = true;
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
wrapper_conclude(
    const struct wrapper *wrapper, int64_t timeout_s, bool killed, struct epp_call *call, struct abx_error *err)
{
	if (wrapper->timed_out || (killed && wrapper->exit_code == 128 + SIGKILL))
		return error_set(
		    err, ABX_COMMAND_TIMEOUT, "the command timed out after %" PRId64 " s and was killed", timeout_s);
	call->result = js_object(JS_INT("exit_code", wrapper->exit_code));
	return 0;
}
