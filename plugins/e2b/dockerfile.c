#include "plugins/e2b/dockerfile.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#include "epp/text.h"

#define BLANKS " \t"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
/* E2B has a shell expand each value, so "$" means a variable to it.  This stands for one that must not. */
#define LITERAL_DOLLAR '\001'

struct translation {
	json_object *build, *steps;
	json_object *arguments, *environment; /* the values of ARG and ENV so far */
	json_object *first_arguments;         /* those before FROM, which an ARG after it can take up */
	char *command, *entrypoint;
	bool entrypoint_takes_command, command_needs_shell, sets_user, sets_workdir;
};

#define add_step(t, type, ...) add_step_with(t, type, js_strings(JS_CHOICES(__VA_ARGS__)))

static json_object *
add_step_with(struct translation *t, const char *type, json_object *args)
{
	json_object *step = js_object(JS_STR("type", type), JS_OWN("args", args));

	js_append(t->steps, step);
	return step;
}

/* A variable that the Dockerfile has not set may be the image's, so it is left for the build to expand. */
static int
expand(const struct translation *t, const char **cursor, struct buf *word, struct abx_error *err)
{
	bool braced = (*cursor)[1] == '{';
	const char *start = *cursor + 1 + braced, *end = start + strspn(start, NAME_CHARACTERS);
	size_t fallback_len = braced && has_prefix(end, ":-") ? strcspn(end, "}$\"'") : 0;

	if (braced && (end == start || end[fallback_len] != '}'))
		return error_set(
		    err, ABX_BAD_VALUE, "of the forms with braces, only ${NAME} and ${NAME:-TEXT} are known");

	auto_free char *name = xcheck(strndup(start, end - start));
	const char *value = js_as_string(js_get(t->environment, name) ?: js_get(t->arguments, name));
	if (end == start)
		buf_add(word, &(char){ LITERAL_DOLLAR }, 1);
	else if (value == NULL)
		buf_printf(word, "${%s%.*s}", name, (int)fallback_len, end);
	else if (!is_set(value) && fallback_len > 0)
		buf_add(word, end + 2, fallback_len - 2);
	else
		buf_add_text(word, value);
	*cursor = end + fallback_len + braced;
	return 0;
}

/* Undo quotes and expand variables, up to one of the stops outside quotes. */
static char *
read_word(const struct translation *t, const char **cursor, const char *stops, struct abx_error *err)
{
	auto_buf struct buf word = { 0 };
	const char *s = *cursor;
	char quote = 0;

	while (*s != '\0' && (quote != 0 || strchr(stops, *s) == NULL)) {
		if (quote != 0 ? *s == quote : *s == '"' || *s == '\'') {
			quote ^= *s++;
		} else if (*s == '$' && quote != '\'') {
			if (expand(t, &s, &word, err) < 0)
				return NULL;
		} else {
			s += *s == '\\' && s[1] != '\0' &&
			    (quote == 0 || (quote == '"' && strchr("\"$\\", s[1]) != NULL));
			buf_add(&word, *s == '$' ? &(char){ LITERAL_DOLLAR } : s, 1);
			s++;
		}
	}
	*cursor = s + strspn(s, BLANKS);
	if (quote != 0)
		error_set(err, ABX_BAD_VALUE, "a quote is not closed");
	else if (strchr(buf_text(&word), LITERAL_DOLLAR) != NULL)
		error_set(err, ABX_BAD_VALUE, "E2B cannot keep a literal $ here");
	else
		return buf_take(&word);
	return NULL;
}

/* The form ["a", "b"], or NULL. */
static json_object *
read_list(const char *text)
{
	struct abx_error not_a_list;
	auto_json json_object *list = text[0] == '[' ? js_parse_container(text, strlen(text), &not_a_list) : NULL;

	js_foreach (item, list)
		if (!js_is(item, json_type_string))
			return NULL;
	return take(&list);
}

static int
read_words(const struct translation *t, const char *text, struct strv *words, struct abx_error *err)
{
	auto_json json_object *list = read_list(text);

	for (size_t i = 0; list != NULL ? i < js_count(list) : *text != '\0'; i++) {
		const char *item = js_as_string(js_at(list, i));
		char *word = list != NULL ? read_word(t, &item, "", err) : read_word(t, &text, BLANKS, err);

		if (word == NULL)
			return -1;
		strv_push(words, word);
	}
	return words->count > 0 ? 0 : error_set(err, ABX_BAD_VALUE, "it needs an argument");
}

static char *
as_command_line(const char *text)
{
	auto_json json_object *list = read_list(text);
	struct buf line = { 0 };

	if (list == NULL)
		return xstrdup(text);
	js_foreach (word, list)
		text_add_shell_word(&line, js_as_string(word));
	return buf_take(&line);
}

static int
take_from(struct translation *t, const char *text, struct abx_error *err)
{
	auto_strv struct strv words = { 0 };

	if (js_has(t->build, "fromImage"))
		return error_set(err, ABX_BAD_VALUE, "E2B builds only one stage");
	text += has_prefix(text, "--platform=linux/amd64") ? strlen("--platform=linux/amd64") : 0;
	if (read_words(t, text + strspn(text, BLANKS), &words, err) < 0)
		return -1;
	if (has_prefix(words.items[0], "--") || strchr(words.items[0], '$') != NULL)
		return error_set(err, ABX_BAD_VALUE, "E2B needs a plain image for linux/amd64, not %s", words.items[0]);
	js_set(t->build, JS_STR("fromImage", words.items[0]));
	t->first_arguments = take(&t->arguments);
	t->arguments = js_object();
	add_step(t, "USER", "root");
	add_step(t, "WORKDIR", "/");
	return 0;
}

/* As opposed to a shift in $((...)), or a here-string. */
static bool
has_here_document(const char *text)
{
	const char *sign = strstr(text, "<<"), *arithmetic = strstr(text, "((");

	return sign != NULL && (arithmetic == NULL || arithmetic > sign) &&
	    fnmatch("?(-)*( )[A-Za-z_'\"]*", sign + 2, FNM_EXTMATCH) == 0;
}

static int
take_run(struct translation *t, const char *text, struct abx_error *err)
{
	auto_free char *command = as_command_line(text);
	auto_buf struct buf line = { 0 };

	if (has_prefix(text, "--") || has_here_document(text))
		return error_set(err, ABX_BAD_VALUE, "E2B takes no flag or here-document");
	/* Unlike ENV, an ARG does not outlast the build. */
	js_foreach_member (argument, t->arguments) {
		if (!js_has(t->environment, argument.key)) {
			auto_free char *assignment = xformat("%s=%s", argument.key, js_as_string(argument.value));

			buf_add_text(&line, "export");
			text_add_shell_word(&line, assignment);
			buf_add_text(&line, "; ");
		}
	}
	buf_add_text(&line, command);
	add_step(t, "RUN", buf_text(&line));
	return 0;
}

static int
take_argument(struct translation *t, const char *text, struct abx_error *err)
{
	auto_strv struct strv words = { 0 };

	if (read_words(t, text, &words, err) < 0)
		return -1;
	for (size_t i = 0; i < words.count; i++) {
		char *value = words.items[i], *name = strsep(&value, "=");

		js_set(t->arguments, JS_STR(name, value ?: js_as_string(js_get(t->first_arguments, name)) ?: ""));
	}
	return 0;
}

static int
take_environment(struct translation *t, const char *text, struct abx_error *err)
{
	auto_json json_object *pairs = js_array();
	bool is_old_form = text[strcspn(text, BLANKS "=")] != '='; /* ENV NAME all the rest */

	do {
		auto_free char *name = read_word(t, &text, BLANKS "=", err), *value = NULL;

		if (name != NULL && (!is_set(name) || (is_old_form ? *text == '\0' : *text++ != '=')))
			return error_set(err, ABX_BAD_VALUE, "it needs NAME=VALUE");
		if (name == NULL || (value = read_word(t, &text, is_old_form ? "" : BLANKS, err)) == NULL)
			return -1;
		js_append(pairs, js_string(name));
		js_append(pairs, js_string(value));
	} while (*text != '\0');
	for (size_t i = 0; i < js_count(pairs); i += 2)
		js_set(t->environment, JS_REF(js_as_string(js_at(pairs, i)), js_at(pairs, i + 1)));
	add_step_with(t, "ENV", take(&pairs));
	return 0;
}

static int
take_workdir(struct translation *t, const char *text, struct abx_error *err)
{
	auto_free char *path = read_word(t, &text, "", err);

	if (path != NULL)
		add_step(t, "WORKDIR", path);
	return (t->sets_workdir = path != NULL) ? 0 : -1;
}

static int
take_user(struct translation *t, const char *text, struct abx_error *err)
{
	auto_free char *user = read_word(t, &text, "", err);

	if (user == NULL)
		return -1;
	if (strchr(user, ':') != NULL || isdigit((unsigned char)user[0]))
		return error_set(err, ABX_BAD_VALUE, "E2B needs a user's name, with no group");
	add_step(t, "USER", user);
	t->sets_user = true;
	return 0;
}

static int
add_copy(struct translation *t, const char *text, bool is_add, struct abx_error *err)
{
	auto_free char *owner = xstrdup("root"), *mode = xstrdup("");
	auto_strv struct strv words = { 0 };

	while (has_prefix(text, "--")) {
		auto_free char *flag = read_word(t, &text, BLANKS, err);

		if (flag == NULL)
			return -1;
		if (has_prefix(flag, "--chown=") || has_prefix(flag, "--chmod=")) {
			char **slot = has_prefix(flag, "--chown=") ? &owner : &mode;

			free(*slot);
			*slot = xstrdup(strchr(flag, '=') + 1);
		} else if (!streq(flag, "--link")) {
			return error_set(err, ABX_BAD_VALUE, "E2B has nothing for %s", flag);
		}
	}
	if (read_words(t, text, &words, err) < 0)
		return -1;
	if (words.count < 2)
		return error_set(err, ABX_BAD_VALUE, "it needs a source and a destination");

	auto_json json_object *sources = js_array();
	for (size_t i = 0; i + 1 < words.count; i++) {
		const char *source = words.items[i];

		if (has_prefix(source, "<<") ||
		    (is_add &&
			(strstr(source, "://") != NULL ||
			    fnmatch("*.@(tar|tar.*|t[gbx]z|tbz2)", source, FNM_EXTMATCH) == 0)))
			return error_set(
			    err, ABX_BAD_VALUE, "E2B only copies: fetch, unpack or write %s with RUN", source);
		js_append(sources, js_string(source));
	}
	js_set(add_step(t, "COPY", words.items[words.count - 1], owner, mode), JS_REF("sources", sources));
	return 0;
}

static int
take_instruction(struct translation *t, const char *verb, const char *text, struct abx_error *err)
{
	static const struct {
		const char *verb;
		int (*handle)(struct translation *t, const char *text, struct abx_error *err);
	} handlers[] = { { "FROM", take_from }, { "ARG", take_argument }, { "RUN", take_run },
		{ "ENV", take_environment }, { "WORKDIR", take_workdir }, { "USER", take_user } };

	if (!js_has(t->build, "fromImage") && !streq(verb, "FROM") && !streq(verb, "ARG"))
		return error_set(err, ABX_BAD_VALUE, "FROM must come first");
	for (size_t i = 0; i < countof(handlers); i++)
		if (streq(handlers[i].verb, verb))
			return handlers[i].handle(t, text, err);
	if (streq(verb, "COPY") || streq(verb, "ADD"))
		return add_copy(t, text, streq(verb, "ADD"), err);
	if (streq(verb, "CMD") || streq(verb, "ENTRYPOINT")) {
		char **slot = streq(verb, "CMD") ? &t->command : &t->entrypoint;

		free(*slot);
		*slot = as_command_line(text);
		if (slot == &t->entrypoint)
			t->entrypoint_takes_command = text[0] == '[';
		else
			t->command_needs_shell = text[0] != '[';
		return 0;
	}
	/* These only describe an image to a runtime that a sandbox does not have. */
	if (list_index(JS_CHOICES("EXPOSE", "LABEL", "MAINTAINER", "VOLUME", "HEALTHCHECK", "STOPSIGNAL"), verb) >= 0)
		return 0;
	return error_set(err, ABX_BAD_VALUE, "E2B has nothing for it");
}

static int
take_line(struct translation *t, struct buf *line, size_t number, struct abx_error *err)
{
	char *text = buf_text(line) + strspn(buf_text(line), BLANKS), *verb = strsep(&text, BLANKS);

	line->len = 0;
	for (char *c = verb; *c != '\0'; c++)
		*c = (char)toupper((unsigned char)*c);
	if (!is_set(verb) || take_instruction(t, verb, text != NULL ? text + strspn(text, BLANKS) : "", err) == 0)
		return 0;
	return error_wrap(err, "line %zu of the Dockerfile, %.20s", number, verb);
}

static int
take_lines(struct translation *t, const char *text, struct abx_error *err)
{
	auto_free char *copy = xstrdup(text + (has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
	auto_buf struct buf joined = { 0 };
	size_t number = 0, first = 0;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n")) != NULL;) {
		size_t len = strlen(line);

		number++;
		while (len > 0 && isspace((unsigned char)line[len - 1]))
			len--;
		if (len == 0 || line[strspn(line, BLANKS)] == '#')
			continue;

		bool continues = line[len - 1] == '\\';
		first = joined.len == 0 ? number : first;
		buf_add(&joined, line, len - continues);
		if (!continues && take_line(t, &joined, first, err) < 0)
			return -1;
	}
	return take_line(t, &joined, first, err);
}

/* E2B's own tools end on these defaults too, and its clients expect them. */
static void
conclude(struct translation *t)
{
	bool uses_command = t->command != NULL && (t->entrypoint == NULL || t->entrypoint_takes_command);
	auto_buf struct buf line = { 0 };

	buf_add_text(&line, t->entrypoint ?: "");
	if (uses_command && line.len > 0 && t->command_needs_shell) {
		buf_add_text(&line, " /bin/sh -c");
		text_add_shell_word(&line, t->command);
	} else if (uses_command) {
		buf_printf(&line, "%s%s", line.len > 0 ? " " : "", t->command);
	}

	const char *start = buf_text(&line);
	if (!t->sets_user)
		add_step(t, "USER", "user");
	if (!t->sets_workdir)
		add_step(t, "WORKDIR", "/home/user");
	js_set(t->build, JS_REF("steps", t->steps), JS_OPTIONAL(JS_STR("startCmd", is_set(start) ? start : NULL)));
}

/* BuildKit sets these before the first line. */
static json_object *
platform_arguments(void)
{
	return js_object(JS_STR("TARGETPLATFORM", "linux/amd64"), JS_STR("TARGETOS", "linux"),
	    JS_STR("TARGETARCH", "amd64"), JS_STR("BUILDPLATFORM", "linux/amd64"), JS_STR("BUILDOS", "linux"),
	    JS_STR("BUILDARCH", "amd64"));
}

json_object *
dockerfile_translate(const char *text, struct abx_error *err)
{
	auto_json json_object *build = js_object(), *steps = js_array(), *environment = js_object();
	struct translation t = { build, steps, platform_arguments(), .environment = environment };
	int status = take_lines(&t, text, err);

	if (status == 0 && !js_has(build, "fromImage"))
		status = error_set(err, ABX_BAD_VALUE, "the Dockerfile has no FROM");
	conclude(&t);
	js_release(&t.arguments);
	js_release(&t.first_arguments);
	free(t.command);
	free(t.entrypoint);
	return status == 0 ? take(&build) : NULL;
}
