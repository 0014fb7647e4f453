/*
 * hosts/node FOLDER [--interactive]: start the JavaScript host, with the protocol moved to descriptors 3 and 4.
 * Whatever the plugin or its children print then goes to stderr.  Their stdin is empty, or else the user's terminal.
 */
#include <fcntl.h>
#include <pipeline.h>
#include <stdio.h>

#include "epp/protocol.h"

#define NODE_OLDEST "20.10"

static int
check_node(struct abx_error *err)
{
	pipeline *probe = pipeline_new_command_args("node", "--version", NULL);

	pipecmd_discard_err(pipeline_get_command(probe, 0), true);
	pipeline_want_infile(probe, "/dev/null");
	pipeline_want_out(probe, -1);
	pipeline_start(probe);

	const char *line = pipeline_readline(probe);
	auto_free char *version = line != NULL && line[0] == 'v' ? xcheck(strndup(line, strcspn(line, "\n"))) : NULL;
	pipeline_free(probe);
	if (version != NULL && strverscmp(version + 1, NODE_OLDEST) >= 0)
		return 0;
	error_set(err, ABX_VERSION, "a JavaScript plugin needs Node.js " NODE_OLDEST " or later, and PATH has %s",
	    version != NULL ? version : "none");
	return error_suggest(err, "Install it, and run `abx provider engine stop` so that the next engine finds it.");
}

/* Leaving before the request has been written would look like a crash. */
static int
refuse_first_call(const struct abx_error *err)
{
	auto_json json_object *answer = js_object(JS_INT("id", 1), JS_OWN("error", epp_error_to_json(err)));

	dprintf(STDOUT_FILENO, "%s\n", js_print(answer, NULL));
	while (getchar() != EOF)
		;
	return 1;
}

/* The CLI says --interactive only if stderr is a terminal. */
static int
move_protocol_aside(bool interactive)
{
	if (dup2(STDIN_FILENO, 3) < 0 || dup2(STDOUT_FILENO, 4) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		return -1;
	close(STDIN_FILENO);
	return interactive ? dup(STDERR_FILENO) : open("/dev/null", O_RDONLY);
}

int
main(int argc, char **argv)
{
	struct abx_error err;

	if (argc < 2) {
		fputs("abx runs this program for its JavaScript plugins.\n", stderr);
		return 2;
	}
	if (check_node(&err) < 0)
		return refuse_first_call(&err);

	auto_free char *folder = program_folder(), *script = xformat("%s/../node/main.mjs", folder);
	if (move_protocol_aside(argc > 2) == 0)
		execlp("node", "node", script, argv[1], NULL);
	perror("cannot start node");
	return 1;
}
