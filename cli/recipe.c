#include "cli/recipe.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <sys/stat.h>

#include "cli/dockerignore.h"
#include "cli/http.h"
#include "cli/transfer.h"

#define RECIPE_VERSION 1

static json_object *
absolute(const char *path, struct abx_error *err)
{
	auto_free char *real = realpath(path, NULL);

	if (real == NULL)
		error_file(err, "cannot read %s", path);
	return js_string(real);
}

static int
add_dockerfile(json_object *recipe, const struct invocation *inv, struct abx_error *err)
{
	js_set(recipe, JS_OWN("dockerfile", absolute(flag_text(inv, "dockerfile", ""), err)));

	const char *dockerfile = js_as_string(js_get(recipe, "dockerfile"));
	if (dockerfile == NULL)
		return -1;

	auto_free char *beside = xformat("%.*s/", (int)(strrchr(dockerfile, '/') - dockerfile), dockerfile);
	js_set(recipe, JS_OWN("context", absolute(flag_text(inv, "context", beside), err)));
	if (js_get(recipe, "context") == NULL)
		return -1;

	auto_free char *inside = xformat("%s/", js_as_string(js_get(recipe, "context")));
	if (has_prefix(dockerfile, inside))
		return 0;
	return error_set(err, ABX_BAD_VALUE, "%s is not inside the context %s", dockerfile, inside);
}

static int
add_script(json_object *recipe, const struct invocation *inv, struct abx_error *err)
{
	auto_strv struct strv plan = { 0 };
	json_object *uploads = js_array();
	bool has_script = flag_given(inv, "script");

	js_set(recipe, JS_OPTIONAL(JS_OWN("script", has_script ? absolute(flag_text(inv, "script", ""), err) : NULL)),
	    JS_STR("from", flag_text(inv, "from", "base")), JS_OWN("uploads", uploads),
	    JS_OWN("envs", js_copy(flag_value(inv, "env"))), JS_REF("user", flag_value(inv, "user")));
	if ((has_script && !js_has(recipe, "script")) || upload_plan(&plan, inv, err) < 0)
		return -1;

	/* A symlink is uploaded under its own name. */
	auto_free char *here = getcwd(NULL, 0);
	for (size_t i = 0; i < plan.count; i += 2) {
		auto_free char *local = path_within(here, plan.items[i]);

		js_append(uploads, js_string(local));
		js_append(uploads, js_string(plan.items[i + 1]));
	}
	return 0;
}

json_object *
recipe_from_flags(struct invocation *inv, struct abx_error *err)
{
	bool builds = flag_given(inv, "dockerfile");
	auto_json json_object *recipe = js_object(JS_INT("version", RECIPE_VERSION));

	for (const char *const *flag = builds ? JS_CHOICES("script", "from", "upload", "env", "user")
					      : JS_CHOICES("context");
	     *flag != NULL; flag++) {
		if (flag_given(inv, *flag)) {
			error_set(err, ABX_BAD_VALUE, "--%s does not go with --%s", *flag,
			    builds                          ? "dockerfile"
				: flag_given(inv, "script") ? "script"
							    : "from");
			invocation_misuse(inv, err);
			return NULL;
		}
	}
	return (builds ? add_dockerfile : add_script)(recipe, inv, err) < 0 ? NULL : take(&recipe);
}

json_object *
recipe_of(json_object *template, struct abx_error *err)
{
	struct js_bytes text = js_as_bytes(js_get(template, "recipe"));
	auto_json json_object *recipe = text.data != NULL ? js_parse(text.data, text.len, err) : NULL;

	if (js_as_number(js_get(recipe, "version")) == RECIPE_VERSION)
		return take(&recipe);
	error_set(err, ABX_BAD_VALUE, "it was not prepared by this abx");
	return NULL;
}

const char *
recipe_dockerfile(json_object *recipe)
{
	const char *path = js_as_text(js_get(recipe, "dockerfile"));

	return path + min_size(strlen(js_as_text(js_get(recipe, "context"))) + 1, strlen(path));
}

json_object *
recipe_find(json_object *templates, const char *name)
{
	js_foreach (template, templates)
		if (streq(js_as_text(js_get(template, "name")), name))
			return template;
	return NULL;
}

static int
add_entry(json_object *inputs, const FTSENT *entry, const char *path, struct abx_error *err)
{
	struct digest content = { "" };
	char target[PATH_MAX] = "";

	if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_NS || entry->fts_info == FTS_ERR) {
		errno = entry->fts_errno;
		return error_file(err, "cannot read %s", entry->fts_path);
	}
	if ((entry->fts_info == FTS_F && digest_file(entry->fts_path, &content, err) < 0) ||
	    (entry->fts_info == FTS_SL && readlink(entry->fts_path, target, sizeof(target) - 1) < 0))
		return error_file(err, "cannot read %s", entry->fts_path);

	auto_free char *row = xformat("%o %s %s", entry->fts_statp->st_mode, content.hex, target);
	js_set(inputs, JS_STR(path, row));
	return 0;
}

/* A file or a tree, by its paths, modes and contents.  rules may be NULL. */
static int
add_tree(json_object *inputs, const char *key, const char *root, struct strv *rules, struct abx_error *err)
{
	FTS *walk = fts_open((char *[]){ (char *)root, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	json_object *files = js_object();
	int status = walk != NULL ? 0 : error_file(err, "cannot read %s", root);

	js_set(inputs, JS_OWN(key, files));
	for (FTSENT *entry; status == 0 && (entry = fts_read(walk)) != NULL;) {
		const char *path = entry->fts_path + strlen(root);

		path += *path == '/';
		if (rules != NULL && is_set(path) && !dockerignore_keeps(path, entry->fts_info == FTS_D, rules))
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info != FTS_DP)
			status = add_entry(files, entry, path, err);
	}
	if (walk != NULL)
		fts_close(walk);
	return status;
}

static int
add_context(json_object *inputs, json_object *recipe, struct abx_error *err)
{
	const char *context = js_as_text(js_get(recipe, "context"));
	auto_fd int dir = open(context, O_PATH | O_DIRECTORY | O_CLOEXEC);
	auto_strv struct strv rules = { 0 };

	if (dir < 0)
		return error_file(err, "cannot read %s", context);
	js_set(inputs, JS_STR("dockerfile", recipe_dockerfile(recipe)));
	return dockerignore_read(&rules, dir, recipe_dockerfile(recipe), err) < 0
	    ? -1
	    : add_tree(inputs, "context", context, &rules, err);
}

static int
add_script_inputs(json_object *inputs, json_object *recipe, json_object *origin, struct abx_error *err)
{
	json_object *uploads = js_get(recipe, "uploads");

	js_set(inputs, JS_REF("from", js_get(recipe, "from")), JS_REF("from_made", js_get(origin, "created_at")),
	    JS_OPTIONAL(JS_REF("from_fingerprint", js_get(origin, "fingerprint"))),
	    JS_REF("envs", js_get(recipe, "envs")), JS_REF("user", js_get(recipe, "user")));
	for (size_t i = 0; i < js_count(uploads); i += 2) {
		const char *local = js_as_text(js_at(uploads, i));
		auto_free char *name = path_name(local);
		auto_free char *key = xformat("upload %zu %s %s", i, name, js_as_text(js_at(uploads, i + 1)));

		if (add_tree(inputs, key, local, NULL, err) < 0)
			return -1;
	}
	return js_has(recipe, "script") ? add_tree(inputs, "script", js_as_text(js_get(recipe, "script")), NULL, err)
					: 0;
}

/* What the script starts from, or NULL if the provider does not say.  It may know an image that it does not list. */
static int
find_origin(const struct connection *connection, const char *from, json_object *listed, json_object **ret_origin,
    struct abx_error *err)
{
	auto_free char *escaped = http_escape(from);
	auto_free char *query = xformat("stock=%s", escaped);
	auto_json json_object *answer = NULL;

	if (listed == NULL && http_call(connection, &answer, err, "GET", "/templates", .query = query) < 0)
		return -1;
	*ret_origin = js_ref(listed ?: recipe_find(js_get(answer, "templates"), from));
	return 0;
}

int
recipe_fingerprint(const struct connection *connection, json_object *recipe, const char *name, json_object *templates,
    struct digest *ret_digest, struct abx_error *err)
{
	const char *from = js_as_text(js_get(recipe, "from"));
	json_object *listed = streq(from, name) ? NULL : recipe_find(templates, from);
	auto_json json_object *inputs = js_object();
	auto_json json_object *origin = NULL;

	if (js_has(recipe, "dockerfile") ? add_context(inputs, recipe, err) < 0
					 : find_origin(connection, from, listed, &origin, err) < 0 ||
		    add_script_inputs(inputs, recipe, origin, err) < 0)
		return -1;

	auto_json json_object *sorted = js_sorted(inputs);
	*ret_digest = digest_text(js_print(sorted, NULL));
	return 0;
}
