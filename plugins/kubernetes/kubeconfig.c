#include "plugins/kubernetes/kubeconfig.h"

#include <ctype.h>
#include <fcntl.h>

#include "epp/base64.h"
#include "plugins/kubernetes/options.h"
#include "plugins/kubernetes/yaml.h"

#define FILE_MAX (8 * MIB)
#define DEFAULT_FILE "~/.kube/config"
#define ACCOUNT_FOLDER "/var/run/secrets/kubernetes.io/serviceaccount"

char *
kubeconfig_read_text(const char *path, struct abx_error *err)
{
	size_t len;
	char *text = read_file_at(AT_FDCWD, path, FILE_MAX, &len);

	if (text == NULL)
		error_errno(err, ABX_CONFIG, "cannot read %s", path);
	while (text != NULL && len > 0 && isspace((unsigned char)text[len - 1]))
		text[--len] = '\0';
	return text;
}

int
kubeconfig_read_pem(json_object *section, const char *key, char **ret_pem, struct abx_error *err)
{
	auto_free char *inline_key = xformat("%s-data", key);
	auto_buf struct buf digits = { 0 };
	auto_buf struct buf pem = { 0 };
	const char *path = "", *data = "";

	if (js_read(section, err, JS_FIELD(key, &path), JS_FIELD(inline_key, &data)) < 0)
		return error_recode(err, ABX_CONFIG, "the kubeconfig");
	if (!is_set(data))
		return is_set(path) && (*ret_pem = kubeconfig_read_text(path, err)) == NULL ? -1 : 0;
	for (; *data != '\0'; data++)
		if (!isspace((unsigned char)*data))
			buf_add(&digits, data, 1);
	if (!base64_parse(&pem, buf_text(&digits), digits.len))
		return error_set(err, ABX_CONFIG, "the kubeconfig's %s is not base64", inline_key);
	*ret_pem = buf_take(&pem);
	return 0;
}

static void
anchor_path(json_object *section, const char *key, const char *file)
{
	const char *path = js_as_string(js_get(section, key));

	if (is_set(path) && path[0] != '/') {
		auto_free char *absolute = xformat("%.*s/%s", (int)(strrchr(file, '/') - file), file, path);

		js_set(section, JS_STR(key, absolute));
	}
}

/* The first definition of a name wins.  A path in it starts at the file that has it. */
static void
adopt_entries(json_object *merged, json_object *tree, const char *kind, const char *file)
{
	auto_free char *plural = xformat("%ss", kind);
	json_object *by_name = js_get(merged, kind);

	js_foreach (entry, js_get(tree, plural)) {
		const char *name = js_as_string(js_get(entry, "name"));
		json_object *section = js_get(entry, kind), *plugin = js_get(section, "exec");

		if (name == NULL || js_has(by_name, name))
			continue;
		for (const char *const *key =
			 JS_CHOICES("certificate-authority", "client-certificate", "client-key", "tokenFile");
		     *key != NULL; key++)
			anchor_path(section, *key, file);
		if (strchr(js_as_text(js_get(plugin, "command")), '/') != NULL)
			anchor_path(plugin, "command", file);
		js_set(by_name, JS_OWN(name, section != NULL ? js_ref(section) : js_object()));
	}
}

/* 1, or 0 if there is no such file. */
static int
adopt_file(json_object *merged, const char *named, struct abx_error *err)
{
	auto_free char *path =
	    has_prefix(named, "~/") ? xformat("%s%s", getenv("HOME") ?: "", named + 1) : xstrdup(named);
	size_t len;

	if (path[0] != '/') {
		error_set(err, ABX_CONFIG, "the kubeconfig's path %s is relative", path);
		return error_suggest(err, "Give the whole path: a provider does not run in your working directory.");
	}

	auto_free char *text = read_file_at(AT_FDCWD, path, FILE_MAX, &len);
	if (text == NULL)
		return errno == ENOENT ? 0 : error_errno(err, ABX_CONFIG, "cannot read the kubeconfig %s", path);

	auto_json json_object *tree = yaml_to_json(text, len, err);
	if (tree == NULL)
		return error_wrap(err, "the kubeconfig %s", path);
	for (const char *const *kind = JS_CHOICES("context", "cluster", "user"); *kind != NULL; kind++)
		adopt_entries(merged, tree, *kind, path);
	if (!is_set(js_as_string(js_get(merged, "current-context"))))
		js_set(merged, JS_REF("current-context", js_get(tree, "current-context")));
	return 1;
}

static json_object *
look_up(json_object *merged, const char *kind, const char *name, struct abx_error *err)
{
	json_object *section = js_get(js_get(merged, kind), name ?: "");

	if (section == NULL) {
		error_set(err, ABX_CONFIG,
		    is_set(name) ? "the kubeconfig has no %s \"%.200s\"" : "the kubeconfig names no %s%s", kind,
		    name ?: "");
		error_suggest(
		    err, "`kubectl config get-contexts` lists the contexts; choose one with --opt context=NAME.");
	}
	return section;
}

static int
choose_context(struct kubeconfig *config, json_object *merged, struct abx_error *err)
{
	json_object *context = look_up(merged, "context",
	    is_set(options.context) ? options.context : js_as_string(js_get(merged, "current-context")), err);
	const char *cluster = "", *user = "", *namespace = "";

	if (context == NULL)
		return -1;
	if (js_read(context, err, JS_FIELD("cluster", &cluster), JS_FIELD("user", &user),
		JS_FIELD("namespace", &namespace)) < 0)
		return error_recode(err, ABX_CONFIG, "the kubeconfig's context");
	config->namespace = xstrdup(is_set(options.namespace) ? options.namespace
		: is_set(namespace)                           ? namespace
							      : "default");
	if ((config->cluster = js_ref(look_up(merged, "cluster", cluster, err))) == NULL)
		return -1;
	config->user = is_set(user) ? js_ref(look_up(merged, "user", user, err)) : js_object();
	return config->user != NULL ? 0 : -1;
}

static int
choose_own_cluster(struct kubeconfig *config, const char *host, struct abx_error *err)
{
	auto_free char *server = xformat(strchr(host, ':') != NULL ? "https://[%s]:%s" : "https://%s:%s", host,
	    getenv("KUBERNETES_SERVICE_PORT") ?: "443");

	config->cluster =
	    js_object(JS_STR("server", server), JS_STR("certificate-authority", ACCOUNT_FOLDER "/ca.crt"));
	config->user = js_object(JS_STR("tokenFile", ACCOUNT_FOLDER "/token"));
	config->namespace = is_set(options.namespace) ? xstrdup(options.namespace)
						      : kubeconfig_read_text(ACCOUNT_FOLDER "/namespace", err);
	return config->namespace != NULL ? 0 : -1;
}

int
kubeconfig_load(struct kubeconfig *config, struct abx_error *err)
{
	const char *list = is_set(options.kubeconfig) ? options.kubeconfig : DEFAULT_FILE;
	const char *own_cluster = getenv("KUBERNETES_SERVICE_HOST");
	auto_json json_object *merged =
	    js_object(JS_OWN("context", js_object()), JS_OWN("cluster", js_object()), JS_OWN("user", js_object()));
	auto_free char *paths = xstrdup(list);
	bool any = false;

	for (char *rest = paths, *path; (path = strsep(&rest, ":")) != NULL;) {
		int found = is_set(path) ? adopt_file(merged, path, err) : 0;

		if (found < 0)
			return -1;
		any |= found;
	}
	if (any)
		return choose_context(config, merged, err);
	/* A mistyped path must not lead to another cluster. */
	if (is_set(own_cluster) && !is_set(options.kubeconfig) && !is_set(options.context))
		return choose_own_cluster(config, own_cluster, err);
	error_set(err, ABX_BAD_CREDENTIALS, "there is no kubeconfig at %s", list);
	return error_suggest(
	    err, "Name one in KUBECONFIG, or with `abx config set providers.kubernetes.kubeconfig PATH`.");
}

void
kubeconfig_release(struct kubeconfig *config)
{
	js_release(&config->cluster);
	js_release(&config->user);
	free_at(&config->namespace);
}
