#include "engine/api/argv.h"

#include "epp/text.h"

#define BLANKS " \t\r\n"
#define OPERATORS "();<>|&"

static bool
has_operator(const char *s)
{
	auto_buf struct buf word = { 0 };

	while (s != NULL && *(s += strspn(s, BLANKS)) != '\0') {
		if (strchr(OPERATORS, *s) != NULL)
			return true;
		if (*s == '#') {
			s += strcspn(s, "\n");
			continue;
		}
		/* A quoted operator counts too, if it is the whole word. */
		s = text_read_word(s, BLANKS OPERATORS "#", &word);
		if (s != NULL && word.len > 0 && strspn(buf_text(&word), OPERATORS) == word.len)
			return true;
	}
	return false;
}

json_object *
argv_from_line(const char *line, bool shell, struct abx_error *err)
{
	auto_json json_object *argv = js_array();
	auto_buf struct buf word = { 0 };

	if (shell || has_operator(line))
		return js_strings(JS_CHOICES("sh", "-c", line));
	for (const char *s = line; *(s += strspn(s, BLANKS)) != '\0';) {
		if ((s = text_read_word(s, BLANKS, &word)) == NULL) {
			error_set(err, ABX_BAD_VALUE, "\"cmd\" has an unclosed quote or ends in a backslash");
			return NULL;
		}
		js_append(argv, js_string(buf_text(&word)));
	}
	if (js_count(argv) == 0)
		js_append(argv, js_string(line));
	return take(&argv);
}
