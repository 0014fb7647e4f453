/* abx provider prepare. */
#include <fcntl.h>

#include "cli/cmd.h"
#include "cli/dockerignore.h"
#include "cli/http.h"
#include "cli/input.h"
#include "cli/install/package.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/recipe.h"
#include "cli/sandbox.h"
#include "cli/transfer.h"

#define SCRIPT_MAX (100 * KIB) /* it travels as one argument */
#define SCRIPT_TIMEOUT_S 3600
#define SAID_SHOWN 600

/* This needs nothing of the provider but commands, and leaves nothing in the template. */
static const char run_script[] =
    "f=${TMPDIR:-/tmp}/abx-setup.$$; printf %s \"$1\" >\"$f\" || exit; "
    "case $1 in '#!'*) command -p chmod +x \"$f\" && \"$f\" ;; *) /bin/sh -e \"$f\" ;; esac; "
    "status=$?; command -p rm -f \"$f\"; exit $status";

struct preparation {
	struct connection connection;
	const char *name;
	json_object *recipe, *made;
	json_object *templates; /* borrowed */
	struct digest fingerprint;
};

static void
preparation_release(struct preparation *preparation)
{
	connection_release(&preparation->connection);
	js_release(&preparation->recipe);
	js_release(&preparation->made);
}

static int
take_fingerprint(struct preparation *preparation, struct abx_error *err)
{
	const struct connection provider = connection_borrow(&preparation->connection);

	return recipe_fingerprint(
	    &provider, preparation->recipe, preparation->name, preparation->templates, &preparation->fingerprint, err);
}

static int
build(struct preparation *preparation, struct abx_error *err)
{
	json_object *recipe = preparation->recipe;
	auto_fd int context = open(js_as_text(js_get(recipe, "context")), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	auto_strv struct strv rules = { 0 };
	auto_free char *route = xformat("/templates/%s/build", preparation->name);
	auto_free char *dockerfile = http_escape(recipe_dockerfile(recipe));
	auto_free char *recipe_text = http_escape(js_print(recipe, NULL));
	auto_free char *query =
	    xformat("dockerfile=%s&fingerprint=%s&recipe=%s", dockerfile, preparation->fingerprint.hex, recipe_text);

	if (!connection_has(&preparation->connection, EPP_TEMPLATE_BUILD)) {
		error_set(
		    err, ABX_UNSUPPORTED, "the provider %s builds no Dockerfiles", preparation->connection.provider);
		return error_suggest(err, "Use --script, or build the image elsewhere and `abx template import` it.");
	}
	if (context < 0)
		return error_file(err, "cannot read the context");
	if (dockerignore_read(&rules, context, recipe_dockerfile(recipe), err) < 0)
		return -1;
	return upload_archive(&preparation->connection, route, query, context,
	    &(struct tar_choices){ .filter = dockerignore_keeps, .filter_arg = &rules }, &preparation->made, err);
}

static int
plan_job(struct job *job, json_object *recipe, int64_t timeout_s, struct abx_error *err)
{
	if (!js_has(recipe, "script"))
		return 0;

	const char *path = js_as_text(js_get(recipe, "script"));
	auto_free char *text = input_text(path, SCRIPT_MAX, ABX_BAD_VALUE, err);

	if (text == NULL)
		return err->code == ABX_BAD_VALUE
		    ? error_suggest(err, "Send it with --upload, and run it from a short script.")
		    : -1;
	js_release(&job->request);
	job->request = js_object(JS_STR("cmd", "/bin/sh"),
	    JS_OWN("args", js_strings(JS_CHOICES("-c", run_script, "sh", text))), JS_STR("encoding", "base64"),
	    JS_INT("timeout", timeout_s), JS_OPTIONAL(JS_REF("user", js_get(recipe, "user"))));
	return 0;
}

static int
run_and_save(struct preparation *preparation, struct job *job, struct abx_error *err)
{
	json_object *uploads = js_get(preparation->recipe, "uploads");
	struct buf *said = &job->kept[1];

	for (size_t i = 0; i < js_count(uploads); i += 2)
		if (upload(job->connection, js_as_text(js_at(uploads, i)), js_as_text(js_at(uploads, i + 1)), err) < 0)
			return -1;

	int status = job->request != NULL ? job_run(job, err) : 0;
	if (status > 0) {
		error_set(err, ABX_EXECUTION, "the set-up script exited with %d%s%s", status, said->len > 0 ? ": " : "",
		    buf_text(said) + said->len - min_size(said->len, SAID_SHOWN));
		error_suggest(err, "Nothing was changed. If it needs the network or root, pass --network or --user.");
	}
	if (status != 0)
		return -1;

	auto_json json_object *body = js_object(JS_STR("name", preparation->name), JS_BOOL("replace", true),
	    JS_STR("fingerprint", preparation->fingerprint.hex), JS_STR("recipe", js_print(preparation->recipe, NULL)));
	return http_call(job->connection, &preparation->made, err, "POST", "/templates", .body = body);
}

static int
bake(struct preparation *preparation, int64_t timeout_s, struct abx_error *err)
{
	struct connection *connection = &preparation->connection;
	const char *from = js_as_text(js_get(preparation->recipe, "from"));
	auto_job struct job job = { connection, .collects = output.json || output.quiet };
	bool renewable = connection_has(connection, EPP_TIMEOUT);
	struct lease lease = { .connection = connection,
		.seconds = EPP_LIFETIME_DEFAULT_S + (renewable ? 0 : timeout_s) };
	auto_json json_object *body =
	    js_object(JS_STR("template", from), JS_BOOL("stock", streq(from, preparation->name)),
		JS_REF("envs", js_get(preparation->recipe, "envs")), JS_INT("timeout", lease.seconds));

	if (!connection_has(connection, EPP_CHECKPOINTS))
		return error_set(err, ABX_UNSUPPORTED, "the provider %s has no checkpoints, which --script needs",
		    connection->provider);
	if (plan_job(&job, preparation->recipe, timeout_s, err) < 0 ||
	    sandbox_create_as(connection, body, NULL, err) < 0)
		return -1;

	/* The create may have pulled the image, and taken long: the inputs are read again. */
	int status = lease_start(&lease, err) < 0 || take_fingerprint(preparation, err) < 0 ||
		plan_job(&job, preparation->recipe, timeout_s, err) < 0
	    ? -1
	    : run_and_save(preparation, &job, err);
	worker_stop(&lease.worker);
	sandbox_discard(connection);
	return status;
}

static bool
names_inputs(const struct invocation *inv)
{
	return flag_given(inv, "script") || flag_given(inv, "dockerfile") || flag_given(inv, "from");
}

static json_object *
choose_recipe(struct invocation *inv, json_object *existing, struct abx_error *err)
{
	if (names_inputs(inv))
		return recipe_from_flags(inv, err);

	auto_json json_object *recorded = recipe_of(existing, err);
	for (const char *const *flag = JS_CHOICES("context", "upload", "env", "user"); *flag != NULL; flag++)
		if (flag_given(inv, *flag))
			js_release(&recorded);
	if (recorded == NULL) {
		error_set(err, ABX_BAD_VALUE, "give --script or --dockerfile, or --from alone");
		invocation_misuse(inv, err);
	}
	return take(&recorded);
}

static void
report(const char *name, json_object *template, bool fresh)
{
	const char *ref = js_as_text(js_get(template, "ref"));

	js_set(template, JS_BOOL("fresh", fresh));
	js_remove(template, "recipe");
	if (output.json)
		output_json(template);
	else if (output.quiet)
		output_line("%s", ref);
	else
		output_line("The template %s %s, as %s", name, fresh ? "is up to date" : "is prepared", ref);
}

static int
handle_prepare(struct invocation *inv, struct abx_error *err)
{
	__attribute__((cleanup(preparation_release))) struct preparation preparation = {
		.name = flag_text(inv, "name", "base"),
	};
	auto_json json_object *answer = NULL;

	if (operand(inv, 0) != NULL && !streq(operand(inv, 0), flag_text(inv, "provider", operand(inv, 0))))
		return error_set(err, ABX_MISMATCH, "two providers are named: %s and %s", operand(inv, 0),
		    flag_text(inv, "provider", ""));
	js_set(inv->flags, JS_OPTIONAL(JS_STR("provider", operand(inv, 0))));
	if (epp_name_check(preparation.name, err) < 0 || connection_open(&preparation.connection, inv, NULL, err) < 0)
		return -1;
	if (!names_inputs(inv) && !flag_given(inv, "name") && package_prepares(&preparation.connection))
		return package_prepare(&preparation.connection, flag_given(inv, "force"), err);
	if (http_call(&preparation.connection, &answer, err, "GET", "/templates") < 0)
		return -1;
	preparation.templates = js_get(answer, "templates");

	json_object *existing = recipe_find(preparation.templates, preparation.name);
	if ((preparation.recipe = choose_recipe(inv, existing, err)) == NULL || take_fingerprint(&preparation, err) < 0)
		return -1;
	if (!flag_given(inv, "force") &&
	    streq(js_as_text(js_get(existing, "fingerprint")), preparation.fingerprint.hex)) {
		report(preparation.name, existing, true);
		return 0;
	}
	if ((js_has(preparation.recipe, "dockerfile")
		    ? build(&preparation, err)
		    : bake(&preparation, flag_int(inv, "timeout", SCRIPT_TIMEOUT_S), err)) < 0)
		return -1;
	report(preparation.name, preparation.made, false);
	return 0;
}

const struct command cmd_prepare = {
	.name = "prepare",
	.summary = "Bake a template from a set-up script or a Dockerfile",
	.details =
	    "It does nothing while the inputs are unchanged. With no --script, --from or --dockerfile, it repeats\n"
	    "the template's last preparation. With --quiet it prints only the provider's own reference.",
	.operands = "[PROVIDER]",
	.max_operands = 1,
	.flags =
	    FLAGS(FLAG("name", 0, FLAG_TEXT, "NAME", "The template to make (default: base, which creates then use)"),
		FLAG("script", 's', FLAG_TEXT, "FILE", "Run this in a sandbox, and keep the result"),
		FLAG("from", 0, FLAG_TEXT, "TEMPLATE", "What that sandbox starts from (default: base)"), UPLOAD_FLAG,
		FLAG("env", 'e', FLAG_PAIRS, "KEY=VALUE", "Set a variable, for the script and in the template"),
		FLAG("user", 0, FLAG_TEXT, "NAME", "Run the script as this user"), NETWORK_FLAGS,
		FLAG("timeout", 't', FLAG_INT, "S", "Kill the script after this long (default: 3600)", .min = 1,
		    .max = EPP_LIFETIME_MAX_S - EPP_LIFETIME_DEFAULT_S),
		FLAG("dockerfile", 0, FLAG_TEXT, "FILE", "Have the provider build this"),
		FLAG("context", 0, FLAG_TEXT, "DIR", "The build context (default: the Dockerfile's folder)"),
		FLAG("force", .help = "Prepare it even if it is up to date")),
	.handler = handle_prepare,
};
