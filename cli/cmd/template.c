/* abx template import, list and rm. */
#include <fcntl.h>
#include <fnmatch.h>
#include <pipeline.h>
#include <signal.h>
#include <sys/prctl.h>

#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/transfer.h"
#include "engine/home.h"
#include "epp/tree.h"

#define COMPLAINT_MAX KIB

static void
die_with_parent(void *)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGPIPE, SIG_DFL);
	dup2(STDOUT_FILENO, STDERR_FILENO);
}

/* Returns its exit status, with the end of what it said. */
static int
run_skopeo(pipecmd *command, struct buf *said)
{
	pipeline *run = pipeline_new_commands(command, NULL);
	char block[KIB];
	ssize_t len;

	pipecmd_pre_exec(command, die_with_parent, NULL, NULL);
	pipeline_want_infile(run, "/dev/null");
	pipeline_want_out(run, -1);
	pipeline_start(run);
	while ((len = interruptible_read(fileno(pipeline_get_outfile(run)), block, sizeof(block))) > 0) {
		buf_add(said, block, len);
		buf_drop_front(said, said->len - min_size(said->len, COMPLAINT_MAX));
	}
	if (len < 0)
		kill(pipeline_get_pid(run, 0), SIGKILL);

	int status = pipeline_wait(run);
	pipeline_free(run);
	return status;
}

/* Returns the image as an open `docker save` file, which every provider that imports can read. */
static int
pull(const char *image, bool insecure, struct abx_error *err)
{
	bool has_transport = false;
	auto_free char *scratch = home_path("pull-XXXXXX");
	auto_buf struct buf said = { 0 };

	for (const char *const *prefix = JS_CHOICES(
		 "docker://", "docker-daemon:", "docker-archive:", "containers-storage:", "oci:", "oci-archive:");
	     *prefix != NULL; prefix++)
		has_transport |= has_prefix(image, *prefix);
	if (mkdtemp(scratch) == NULL)
		return error_file(err, "cannot make %s", scratch);

	auto_free char *file = xformat("%s/image.tar", scratch);
	pipecmd *command = pipecmd_new_args("skopeo", "copy", "--quiet", NULL);
	if (insecure)
		pipecmd_arg(command, "--src-tls-verify=false");
	pipecmd_argf(command, "%s%s", has_transport ? "" : "docker://", image);
	pipecmd_argf(command, "docker-archive:%s", file);

	int fd = run_skopeo(command, &said) == 0 ? open(file, O_RDONLY | O_CLOEXEC) : -1;
	tree_remove(AT_FDCWD, scratch);
	if (fd >= 0)
		return fd;
	error_set(
	    err, ABX_NO_TEMPLATE, "%s is no file or folder, and skopeo cannot pull it: %s", image, buf_text(&said));
	return error_suggest(err,
	    "Check the name. Pulling needs skopeo (sudo apt-get install skopeo), and `skopeo login` for a private "
	    "image.");
}

/* A mistyped path must not go to a registry as an image's name. */
static bool
looks_like_path(const char *source)
{
	return strchr("/.~", source[0]) != NULL || fnmatch("+([!:])@(.tar|.tar.*|.t?z|/)", source, FNM_EXTMATCH) == 0;
}

static int
open_source(const char *source, bool insecure, struct abx_error *err)
{
	int fd = streq(source, "-") ? dup(STDIN_FILENO) : open(source, O_RDONLY | O_CLOEXEC);

	if (fd >= 0)
		return fd;
	return errno == ENOENT && !looks_like_path(source) ? pull(source, insecure, err)
							   : error_file(err, "cannot read %s", source);
}

static int
handle_import(struct invocation *inv, struct abx_error *err)
{
	const char *name = operand(inv, 0), *source = operand(inv, 1);
	auto_connection struct connection connection = { 0 };
	auto_free char *route = xformat("/templates/%s", name);

	if (epp_name_check(name, err) < 0 || connection_open(&connection, inv, NULL, err) < 0)
		return -1;
	if (!connection_has(&connection, EPP_TEMPLATE_IMPORT))
		return error_set(
		    err, ABX_UNSUPPORTED, "the provider %s does not support template.import", connection.provider);

	auto_fd int fd = open_source(source, flag_given(inv, "insecure"), err);
	if (fd < 0 ||
	    upload_archive(&connection, route, NULL, fd, &(struct tar_choices){ .keeps_owners = true }, NULL, err) < 0)
		return -1;
	output_success(NULL, "Imported the template %s", name);
	return 0;
}

static int
handle_list(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	auto_json json_object *answer = NULL;
	auto_json json_object *rows = js_array();

	if (connection_open(&connection, inv, NULL, err) < 0 ||
	    http_call(&connection, &answer, err, "GET", "/templates") < 0)
		return -1;
	js_foreach (item, js_get(answer, "templates"))
		js_append(rows,
		    js_object(JS_REF("Name", js_get(item, "name")), JS_REF("Created", js_get(item, "created_at")),
			JS_OWN("Size", output_size(js_get(item, "size"))), JS_REF("Ref", js_get(item, "ref"))));
	output_table_or(rows, "No templates found");
	return 0;
}

static int
handle_remove(struct invocation *inv, struct abx_error *err)
{
	return cmd_delete_named(inv, "template", err);
}

static const struct command template_import = {
	.name = "import",
	.summary = "Make a template from a root file system or a container image",
	.details =
	    "SOURCE is a root file system, a `docker save` file or an OCI layout: a folder, a tar file that may\n"
	    "be compressed, or - for stdin. Anything else is an image to pull with skopeo, such as python:3.12.",
	OPERANDS("NAME SOURCE", 2),
	.flags = FLAGS(FLAG("insecure", .help = "Let the registry use plain HTTP or an unverified certificate")),
	.handler = handle_import,
};

static const struct command template_list = { "list", "List the templates", .handler = handle_list };
static const struct command template_rm = { "rm", "Delete a template; sandboxes made from it live on",
	OPERANDS("NAME", 1), .handler = handle_remove };

const struct command cmd_template = {
	.name = "template",
	.summary = "Manage what sandboxes start from",
	.details = "`abx provider prepare` makes a template from a set-up script or a Dockerfile.",
	.subcommands = SUBCOMMANDS(&template_import, &template_list, &template_rm),
};
