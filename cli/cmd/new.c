/* abx provider new: a working provider to start from, copied from the examples. */
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/cmd.h"
#include "cli/output.h"
#include "engine/home.h"
#include "engine/store/catalog.h"
#include "epp/tree.h"

#define EXAMPLE_FILE_MAX MIB

static char *
replace(char *text, const char *old, const char *new)
{
	auto_free char *original = text;
	const char *found = strstr(text, old);

	return found == NULL ? take(&original)
			     : xformat("%.*s%s%s", (int)(found - text), text, new, found + strlen(old));
}

static int
copy_example(const char *example, const char *id, struct abx_error *err)
{
	auto_free char *quoted_id = xformat("\"%s\"", id);
	auto_free char *pkg_config = xformat("%s/../../lib/pkgconfig", home_libexec());
	auto_strv struct strv names = { 0 };

	if (strv_list_folder(&names, AT_FDCWD, example) < 0)
		return error_errno(err, ABX_INTERNAL, "cannot read %s", example);
	strv_push(&names, xstrdup("../watchdog.sh")); /* all languages share it */
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *from = xformat("%s/%s", example, names.items[i]);
		auto_free char *to = xformat("%s%s", id, strrchr(from, '/'));
		auto_free char *text = read_file_at(AT_FDCWD, from, EXAMPLE_FILE_MAX, NULL);

		if (text == NULL)
			return error_errno(err, ABX_INTERNAL, "cannot read %s", from);
		text = replace(replace(text, "\"example\"", quoted_id), "@PKG_CONFIG_FOLDER@", pkg_config);
		if (write_file_at(AT_FDCWD, to, O_CREAT | O_EXCL, 0666, text) < 0)
			return error_file(err, "cannot write %s", to);
	}
	return 0;
}

static int
handle_new(struct invocation *inv, struct abx_error *err)
{
	const char *id = operand(inv, 0), *language = "python";
	auto_json json_object *given = js_object(JS_REF("--lang", flag_value(inv, "lang")));

	if (js_read(given, err,
		JS_FIELD("--lang", &language, .choices = JS_CHOICES("c", "go", "python", "node", "sh"))) < 0)
		return invocation_misuse(inv, err);
	if (!manifest_id_valid(id) || manifest_is_builtin(id)) {
		error_set(err, ABX_BAD_VALUE,
		    "an id is 2 to 40 lower-case letters, digits and single hyphens, starts with a letter, and is not "
		    "a built-in's");
		return invocation_misuse(inv, err);
	}
	if (mkdir(id, 0777) < 0) {
		error_file(err, "cannot make ./%s", id);
		return error_suggest(err, "Choose another id, or another working directory.");
	}

	auto_free char *example = xformat("%s/examples/%s", home_libexec(), language);
	auto_free char *makefile = xformat("%s/Makefile", id);
	if (copy_example(example, id, err) < 0) {
		tree_remove(AT_FDCWD, id);
		return -1;
	}

	auto_json json_object *result = js_object(JS_STR("id", id), JS_STR("language", language));
	auto_free char *build = access(makefile, F_OK) == 0 ? xformat("make -C %s && ", id) : xstrdup("");
	output_success(result,
	    "Wrote ./%s, whose commands run on this machine with no isolation. Next: %sabx provider test ./%s", id,
	    build, id);
	return 0;
}

const struct command cmd_new = {
	.name = "new",
	.summary = "Write a small working provider into ./ID",
	OPERANDS("ID", 1),
	.flags = FLAGS(FLAG("lang", 0, FLAG_TEXT, "LANGUAGE", "c, go, python (default), node or sh")),
	.handler = handle_new,
};
