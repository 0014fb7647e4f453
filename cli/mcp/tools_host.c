/* The tools that copy between a sandbox and the one host folder that the user has named. */
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/mcp/tools.h"
#include "cli/transfer.h"
#include "epp/tree.h"

#define LOCAL_PATH_HELP "In the folder that the user has shared, which is ."

/* What follows folder in path, or NULL if path does not start with it. */
static const char *
below(const char *folder, const char *path)
{
	size_t len = streq(folder, "/") ? 0 : strlen(folder);

	if (strncmp(path, folder, len) != 0 || (path[len] != '/' && path[len] != '\0'))
		return NULL;
	return path + len + strspn(path + len, "/");
}

/* The path from the user's folder.  The kernel keeps each use of it inside; this is for a clear refusal. */
static char *
confine(const struct mcp_options *options, const char *path, struct abx_error *err)
{
	const char *rest = path[0] == '/' ? below(options->folder, path) : path;
	auto_free char *relative = xformat("./%s", rest != NULL ? rest : "");
	auto_free char *parts = xformat("%s/", relative);

	if (rest == NULL || strstr(parts, "/../") != NULL) {
		error_set(
		    err, ABX_PERMISSION, "%s is not a plain path in the shared folder, %s", path, options->folder);
		return NULL;
	}

	auto_fd int found = tree_open_beneath(options->folder_fd, relative, O_PATH);
	if (found < 0 && errno == ELOOP) {
		error_set(err, ABX_PERMISSION, "%s leads through a symlink, and none is followed on the user's machine",
		    path);
		return NULL;
	}
	return take(&relative);
}

static int
handle_upload(struct tool_call *call, struct abx_error *err)
{
	const char *given, *remote = "";
	auto_free char *local = NULL;
	struct stat st;

	if (js_read(call->arguments, err, JS_FIELD("local_path", &given, .required = true),
		JS_FIELD("remote_path", &remote)) < 0 ||
	    (local = confine(call->options, given, err)) == NULL)
		return -1;

	/* A named pipe must not hold the open up. */
	auto_fd int fd = tree_open_beneath(call->options->folder_fd, local, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, &st) < 0)
		return error_file(err, "cannot open %s in %s", given, call->options->folder);
	if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
		return error_set(err, ABX_BAD_PATH, "%s is neither a file nor a folder", given);

	auto_free char *name = path_name(local);
	auto_free char *text = xformat("Uploaded %s to %s", given, is_set(remote) ? remote : name);
	if (upload_open(&call->connection, fd, local, is_set(remote) ? remote : name, err) < 0)
		return -1;
	call_say_text(call, text);
	return 0;
}

static int
handle_download(struct tool_call *call, struct abx_error *err)
{
	const char *given = "", *remote;

	if (js_read(call->arguments, err, JS_FIELD("remote_path", &remote, .required = true),
		JS_FIELD("local_path", &given)) < 0)
		return -1;

	auto_free char *name = path_name(remote);
	auto_free char *local = confine(call->options, is_set(given) ? given : name, err);
	if (local == NULL || download_beneath(&call->connection, remote, call->options->folder_fd, local, err) < 0)
		return -1;

	auto_free char *path = path_within(call->options->folder, local + strlen("./"));
	auto_free char *text = xformat("Downloaded %s to %s", remote, path);
	call_say_text(call, text);
	return 0;
}

const struct tool tool_upload_file = {
	.name = "upload_file",
	.title = "Upload a file or folder",
	.description =
	    "Copy a file or folder of any size from the user's machine to the sandbox. A folder's contents go into "
	    "remote_path.",
	.parameters = PARAMETERS(PARAMETER("local_path", "string", LOCAL_PATH_HELP, .required = true),
	    PARAMETER(
		"remote_path", "string", .description = "Default: its own name, in the sandbox's working directory")),
	.effect = TOOL_MAY_DESTROY,
	.target = TOOL_ANY_SANDBOX,
	.needs_folder = true,
	.handler = handle_upload,
};

const struct tool tool_download_file = {
	.name = "download_file",
	.title = "Download a file or folder",
	.description =
	    "Copy a file or folder of any size from the sandbox to the user's machine, replacing files of the same "
	    "name. A folder's contents go into local_path.",
	.parameters = PARAMETERS(PARAMETER("remote_path", "string", "The path in the sandbox", .required = true),
	    PARAMETER("local_path", "string", .description = LOCAL_PATH_HELP " (default: its own name)")),
	.effect = TOOL_MAY_DESTROY,
	.target = TOOL_EXISTING_SANDBOX,
	.needs_folder = true,
	.handler = handle_download,
};
