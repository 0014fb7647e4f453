/* abx template import, list and rm. */
#include <fnmatch.h>

#include "cli/cmd.h"
#include "cli/http.h"
#include "cli/input.h"
#include "cli/named.h"
#include "cli/output.h"
#include "cli/pull.h"
#include "cli/recipe.h"
#include "cli/transfer.h"

/* A mistyped path must not go to a registry as an image's name. */
static bool
looks_like_path(const char *source)
{
	return strchr("/.~", source[0]) != NULL || fnmatch("+([!:])@(.tar|.tar.*|.t?z|/)", source, FNM_EXTMATCH) == 0;
}

static int
open_source(const char *source, bool insecure, struct abx_error *err)
{
	int fd = input_open(source);

	if (fd >= 0)
		return fd;
	return errno == ENOENT && !looks_like_path(source) ? pull_image(source, insecure, err)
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
	return named_list(inv, "template",
	    COLUMNS(COLUMN("Name", "name"), COLUMN("Created", "created_at"), SIZE_COLUMN("Size", "size"),
		COLUMN("Ref", "ref")),
	    err);
}

/* A prepared template may have stood over one of the provider's own, other than the base that all have. */
static bool
uncovers_template(const struct connection *connection, const char *name)
{
	auto_json json_object *answer = NULL;
	struct abx_error only_a_hint;

	return !streq(name, "base") && http_call(connection, &answer, &only_a_hint, "GET", "/templates") == 0 &&
	    recipe_find(js_get(answer, "templates"), name) != NULL;
}

static int
handle_remove(struct invocation *inv, struct abx_error *err)
{
	auto_connection struct connection connection = { 0 };
	const char *name = operand(inv, 0);

	if (connection_open(&connection, inv, NULL, err) < 0 || named_delete(&connection, "template", name, err) < 0)
		return -1;
	if (uncovers_template(&connection, name))
		output_success(NULL, "Deleted the prepared template %s; the provider's own of that name remains", name);
	else
		output_success(NULL, "Deleted the template %s", name);
	return 0;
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
