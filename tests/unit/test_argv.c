#include "engine/api/argv.h"
#include "tests/unit/support.h"

static void
assert_argv(const char *line, bool shell, const char *const *words)
{
	struct abx_error err;
	auto_json json_object *argv = argv_from_line(line, shell, &err), *expected = js_strings(words);

	assert_json(argv, js_print(expected, NULL));
}

Test(argv, splits_words_and_expands_nothing)
{
	assert_argv("echo $HOME *", false, JS_CHOICES("echo", "$HOME", "*"));
	assert_argv(" FOO=1\tenv\r\n", false, JS_CHOICES("FOO=1", "env"));
	assert_argv("echo \"a;b\" ''", false, JS_CHOICES("echo", "a;b", ""));
	assert_argv("a\\ b 'c\\'d \"\\\"\\n\\\\\"", false, JS_CHOICES("a b", "c\\d", "\"\\n\\"));
	assert_argv("ls # x ; y", false, JS_CHOICES("ls", "#", "x", ";", "y"));
	assert_argv("  ", false, JS_CHOICES("  "));
}

Test(argv, an_operator_or_the_flag_asks_for_a_shell)
{
	const char *lines[] = { "a;b", "echo $(id)", "echo ';'", "echo \\;", "a|b", "a 2>&1", "a # x\nb &" };

	for (size_t i = 0; i < countof(lines); i++)
		assert_argv(lines[i], false, JS_CHOICES("sh", "-c", lines[i]));
	assert_argv("echo $HOME", true, JS_CHOICES("sh", "-c", "echo $HOME"));
}

Test(argv, refuses_an_unfinished_line)
{
	struct abx_error err;

	for (const char *const *line = JS_CHOICES("echo 'a", "echo \"a\\\"", "echo a\\"); *line != NULL; line++) {
		cr_assert_null(argv_from_line(*line, false, &err), "%s", *line);
		assert_error(&err, ABX_BAD_VALUE, "\"cmd\"");
	}
}
