/* abx-cli: the top of the command tree, and the one place where errors are reported. */
#include <fcntl.h>
#include <strings.h>

#include "cli/cmd.h"
#include "cli/help.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/trace.h"
#include "engine/home.h"

#define EXIT_USAGE 2

static const struct command cmd_sandbox = {
	.name = "sandbox",
	.summary = "Create and use sandboxes",
	.details = "A sandbox's ID is PROVIDER:ID, or a bare id of the chosen provider.",
	.subcommands = SUBCOMMANDS(&cmd_create, &cmd_list, &cmd_info, &cmd_kill, &cmd_pause, &cmd_resume, &cmd_fork,
	    &cmd_exec, &cmd_attach, &cmd_connect, &cmd_code, &cmd_context, &cmd_logs, &cmd_process, &cmd_upload,
	    &cmd_download, &cmd_files),
};

static const struct command cmd_abx = {
	.name = "abx",
	.summary = "Run commands in sandboxes",
	.details = "Try: abx run -- python3 -c 'print(6*7)'\n"
		   "`abx create` and the commands below it are short for `abx sandbox create` and so on.",
	.subcommands = SUBCOMMANDS(&cmd_run, &cmd_sandbox, &cmd_checkpoint, &cmd_template, &cmd_prune, &cmd_provider,
	    &cmd_config, &cmd_doctor, &cmd_mcp, &cmd_plugin, &cmd_e2b, &cmd_create, &cmd_list, &cmd_info, &cmd_kill,
	    &cmd_exec, &cmd_attach, &cmd_connect, &cmd_upload, &cmd_download),
};

/* Otherwise the first socket would stand in for a closed stream.  Writing to these fails, as it should. */
static void
fill_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close_at(&fd);
}

static int
dispatch(struct invocation *inv, struct abx_error *err)
{
	bool wants_help = flag_given(inv, "help");

	if (flag_given(inv, "version")) {
		auto_json json_object *version = js_object(JS_STR("version", PACKAGE_VERSION));

		if (output.json)
			output_json(version);
		else
			puts(PACKAGE_STRING);
		return 0;
	}
	if (wants_help || inv->command->handler == NULL) {
		help_print(wants_help ? stdout : stderr, buf_text(&inv->path), inv->command);
		return wants_help ? 0 : EXIT_USAGE;
	}
	if (home_init(err) < 0)
		return -1;

	/* The engine starts in another directory, where a relative home would be another home. */
	auto_free char *home = home_path(".");
	setenv("ABX_HOME", home, 1);
	return trace_begin(inv, err) < 0 ? -1 : inv->command->handler(inv, err);
}

int
main(int argc, char **argv)
{
	struct invocation inv;
	struct abx_error err;

	/* For the shells and for the build. */
	if (argc > 1 && streq(argv[1], "--complete")) {
		help_complete(&cmd_abx, argv + 2);
		return 0;
	}
	if (argc == 2 && streq(argv[1], "--help-all")) {
		help_print_all("abx", &cmd_abx);
		return 0;
	}

	fill_standard_descriptors();
	interrupt_init();

	int status = invocation_parse(&inv, &cmd_abx, argc, argv, &err);
	output = (struct output){
		.json = flag_given(&inv, "json") || flag_given(&inv, "ci"),
		.quiet = flag_given(&inv, "quiet") || flag_given(&inv, "ci"),
		.verbose = flag_given(&inv, "verbose") || strcasecmp(flag_text(&inv, "log-level", ""), "debug") == 0,
	};
	if (status == 0)
		status = dispatch(&inv, &err);
	trace_end();
	interrupt_finish();

	if (status < 0) {
		output_error(&err, !inv.misused, inv.salvage);
		status = inv.misused ? EXIT_USAGE : error_kinds[err.code].exit_status;
	}
	invocation_release(&inv);
	if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0) {
		output_notice("cannot write to stdout: %s", strerror(errno));
		status = 1;
	}
	return status;
}
