/* abx mcp start and install. */
#include <fcntl.h>

#include "cli/cmd.h"
#include "cli/mcp/fleet.h"
#include "cli/mcp/install.h"
#include "cli/mcp/server.h"
#include "cli/mcp/tools.h"
#include "cli/output.h"

#define OUTPUT_DEFAULT 20000
#define OUTPUT_MIN 100
#define OUTPUT_MAX 1000000

#define FOLDER_FLAG FLAG("folder", 0, FLAG_TEXT, "DIR", "Let the model upload from this folder and download into it")

static void
options_release(struct mcp_options *options)
{
	connection_release(&options->provider);
	close_at(&options->folder_fd);
	free(options->folder);
}

static int
open_folder(struct mcp_options *options, const char *path, struct abx_error *err)
{
	if (path == NULL)
		return 0;
	if ((options->folder = realpath(path, NULL)) != NULL &&
	    (options->folder_fd = open(options->folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) >= 0)
		return 0;
	error_errno(err, ABX_CONFIG, "--folder %s", path);
	return error_suggest(err, "Name a folder that exists, by its full path.");
}

static int
handle_start(struct invocation *inv, struct abx_error *err)
{
	__attribute__((cleanup(options_release))) struct mcp_options options = {
		.output_max = flag_int(inv, "max-output", OUTPUT_DEFAULT),
		.folder_fd = -1,
	};

	/* stdout is the protocol's, and no question may take its input. */
	output = (struct output){ .quiet = true, .verbose = output.verbose };
	if (open_folder(&options, flag_text(inv, "folder", NULL), err) < 0 ||
	    connection_open(&options.provider, inv, NULL, err) < 0 || fleet_open(&options.provider, inv, err) < 0)
		return -1;
	if (isatty(STDIN_FILENO))
		output_notice("waiting for an MCP client on stdin; `abx mcp install` sets one up");
	raise_open_files();

	int status = server_run(&options, err);
	tasks_close();
	fleet_close();
	return status;
}

static const struct command cmd_mcp_start = {
	.name = "start",
	.summary = "Serve MCP on stdin and stdout",
	.details = "A sandbox is made on first use, as the options say, and deleted when the server ends.",
	.flags = FLAGS(FOLDER_FLAG, CREATE_FLAGS, LEASE_FLAG,
	    FLAG("max-output", 0, FLAG_INT, "BYTES", "What the model gets of one stream or file (default: 20000)",
		.min = OUTPUT_MIN, .max = OUTPUT_MAX)),
	.handler = handle_start,
};

static const struct command cmd_mcp_install = {
	.name = "install",
	.summary = "Add abx to a client's MCP servers",
	.details = "--provider, --folder, --template, --network and --allow are passed on to `abx mcp start`.",
	.flags = FLAGS(FLAG("target", 0, FLAG_TEXT, "CLIENT", "claude, cursor or vscode", .required = true),
	    FLAG("file", 0, FLAG_TEXT, "PATH", "Edit this file instead of the client's own"), FOLDER_FLAG,
	    TEMPLATE_FLAG, NETWORK_FLAGS),
	.handler = install_entry,
};

const struct command cmd_mcp = {
	.name = "mcp",
	.summary = "Give an AI agent a sandbox through the Model Context Protocol",
	.subcommands = SUBCOMMANDS(&cmd_mcp_start, &cmd_mcp_install),
};
