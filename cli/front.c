/*
 * bin/abx.  Loading libcurl and the CLI's other libraries takes longer than starting the engine does, so this
 * program needs only libc, and sends `abx provider engine serve` straight there.
 */
#include <err.h>

#include "engine/home.h"
#include "engine/options.h"

/* Anything else, such as --help or a global flag, needs the CLI's parser. */
static bool
is_plain_serve(int argc, char **argv)
{
#define SPELLED(name, value, help) "--" name,
	static const char *const options[] = { SERVE_OPTIONS(SPELLED) NULL };

	if (argc < 4 || !streq(argv[1], "provider") || !streq(argv[2], "engine") || !streq(argv[3], "serve"))
		return false;
	for (int i = 4; i < argc; i += 2)
		if (list_index(options, argv[i]) < 0)
			return false;
	return true;
}

int
main(int argc, char **argv)
{
	bool serve = is_plain_serve(argc, argv);
	char *program = xformat("%s/%s", home_libexec(), serve ? "abx-engine" : "abx-cli");

	if (serve) {
		argv += 3;
		argv[0] = program;
	}
	execv(program, argv);
	err(1, "cannot run %s", program);
}
