#include "cli/settings/layers.h"

#include <sys/stat.h>

#include "cli/install/package.h"
#include "cli/output.h"
#include "cli/settings/dotenv.h"
#include "cli/settings/settings.h"
#include "cli/settings/toml_edit.h"
#include "engine/home.h"
#include "epp/text.h"

#define BLANKS " \t\r\n"
#define PROJECT_FILE "./.env"
#define UNTIL_TRUSTED "until this folder is added to " TRUST_KEY " with `abx config set`"

const struct core_key core_keys[] = {
	{ { .key = "provider", .type = "string" }, .table = "core" },
	{ { .key = TRUST_KEY, .type = "csv" }, .table = "core" },
	{ { .key = "sandbox_api_key", .type = "string", .secret = true }, "transport", .member = "api_key" },
	{ { .key = "sandbox_base_url", .type = "url" }, "transport", .member = "api_url" },
	{ { .key = "sandbox_domain", .type = "string" }, "transport", .member = "domain" },
	{ { .key = "default_template", .type = "string" }, "transport", .for_sdks = true },
	{ { .key = "http_timeout", .type = "float" }, "transport", .for_sdks = true },
	{ { .key = "http2", .type = "bool" }, "transport", .for_sdks = true },
	{ { .key = "log_level", .type = "string" }, "transport", .for_sdks = true },
	{ .table = NULL },
};

/* The text of the two .env files, and config.toml. */
static struct {
	char *project, *secrets;
	json_object *config;
} files;

const struct core_key *
core_key_find(const char *key)
{
	for (const struct core_key *core = core_keys; core->field.key != NULL; core++)
		if (streq(core->field.key, key))
			return core;
	return NULL;
}

void
layers_forget(void)
{
	free_at(&files.project);
	free_at(&files.secrets);
	js_release(&files.config);
}

static bool
same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	    first.st_ino == second.st_ino;
}

/* ./.env need not be meant for abx, nor even be a file: many a virtualenv has that name. */
static char *
read_project(const char *secrets_path)
{
	struct abx_error fault;
	struct stat st;
	char *text = NULL;

	if (stat(PROJECT_FILE, &st) == 0 && S_ISREG(st.st_mode) && !same_file(PROJECT_FILE, secrets_path) &&
	    (text = settings_read(PROJECT_FILE, &fault)) == NULL)
		output_notice("%s; it is not used", fault.msg);
	return text != NULL ? text : xstrdup("");
}

static int
read_files(struct abx_error *err)
{
	if (files.project != NULL)
		return 0;

	auto_free char *path = home_path(SETTINGS_SECRETS);
	if ((files.config = settings_read_config(err)) == NULL || (files.secrets = settings_read(path, err)) == NULL) {
		layers_forget();
		return -1;
	}
	files.project = read_project(path);
	return 0;
}

void
setting_release(struct setting *setting)
{
	js_release(&setting->value);
	free_at(&setting->origin);
	setting->layer = LAYER_NONE;
	setting->fault = NULL;
}

char *
setting_path(const struct setting *setting)
{
	return setting->provider != NULL ? xformat("providers.%s.%s", setting->provider, setting->field->key)
					 : xformat("%s.%s", setting->core->table, setting->field->key);
}

/* Take text, trimmed, unless it is blank. */
static bool
take_text(struct setting *setting, const char *text)
{
	if (text == NULL || *(text += strspn(text, BLANKS)) == '\0')
		return false;

	size_t len = strlen(text);
	while (strchr(BLANKS, text[len - 1]) != NULL)
		len--;
	setting->value = js_string_len(text, len);
	if (!utf8_valid(text, len))
		setting->fault = "the value is not UTF-8";
	return true;
}

static bool
from_environment(struct setting *setting, const struct strv *names)
{
	for (size_t i = 0; i < names->count && setting->origin == NULL; i++)
		if (take_text(setting, getenv(names->items[i])))
			setting->origin = xstrdup(names->items[i]);
	return setting->origin != NULL;
}

static bool
from_dotenv(struct setting *setting, const struct strv *names, const char *path, const char *text)
{
	for (size_t i = 0; i < names->count && setting->origin == NULL; i++) {
		auto_dotenv_entry struct dotenv_entry entry = { .end = text };

		while (dotenv_next(&entry)) {
			if (!streq(buf_text(&entry.name), names->items[i]))
				continue;
			setting_release(setting); /* the last line counts */
			setting->fault = entry.fault;
			if (entry.fault != NULL || take_text(setting, buf_text(&entry.value)))
				setting->origin = xformat("%s: line %zu: %s", path, entry.line, names->items[i]);
		}
	}
	return setting->origin != NULL;
}

static bool
from_project(struct setting *setting, const struct strv *names)
{
	return from_dotenv(setting, names, PROJECT_FILE, files.project);
}

static bool
from_secrets(struct setting *setting, const struct strv *names)
{
	auto_free char *path = home_path(SETTINGS_SECRETS);

	return from_dotenv(setting, names, path, files.secrets);
}

static bool
from_config_at(struct setting *setting, const char *path)
{
	auto_free char *table_path = xcheck(strndup(path, strrchr(path, '.') - path));
	json_object *table = toml_find(files.config, table_path), *value = toml_find(files.config, path);

	if (table != NULL && !js_is(table, json_type_object))
		setting->fault = "what should hold it is not a table";
	else if (js_is(value, json_type_string))
		take_text(setting, js_as_string(value));
	else
		setting->value = js_ref(value);
	if (setting->value != NULL || setting->fault != NULL)
		setting->origin = home_path(SETTINGS_CONFIG ": %s", path);
	return setting->origin != NULL;
}

/* The SDKs have this provider built in, and keep its options in places of their own. */
static bool
is_cloud_option(const struct setting *setting)
{
	return setting->core == NULL && streq(setting->provider, CLOUD_PROVIDER);
}

const char *
setting_sdk_variable(const struct setting *setting)
{
	return is_cloud_option(setting) && setting->field->credential ? js_as_string(js_at(setting->field->env, 0))
								      : NULL;
}

char *
setting_sdk_path(const struct setting *setting)
{
	return is_cloud_option(setting) ? xformat("transport.%s", setting->field->key) : NULL;
}

static bool
from_config(struct setting *setting, const struct strv *)
{
	auto_free char *own = setting_path(setting);
	auto_free char *shared = setting->core != NULL
	    ? setting_path(&(struct setting){ setting->field, .core = setting->core })
	    : setting_sdk_path(setting);

	return !setting->field->secret &&
	    (from_config_at(setting, own) || (shared != NULL && from_config_at(setting, shared)));
}

/* The layers below the command line, highest first.  Each is given the setting's variables, best first. */
static bool (*const layers[])(struct setting *, const struct strv *) = {
	[LAYER_ENVIRONMENT] = from_environment,
	[LAYER_PROJECT] = from_project,
	[LAYER_SECRETS] = from_secrets,
	[LAYER_CONFIG] = from_config,
};

static void
find(struct setting *setting, bool with_project)
{
	auto_strv struct strv names = { 0 };

	setting_release(setting);
	if (setting->provider != NULL)
		strv_push(&names, settings_variable(setting->provider, setting->field->key));
	if (setting->core != NULL)
		strv_push(&names, settings_variable(NULL, setting->field->key));
	js_foreach (alias, setting->field->env)
		strv_push(&names, xstrdup(js_as_string(alias)));
	for (enum layer layer = LAYER_ENVIRONMENT; layer < countof(layers) && setting->layer == LAYER_NONE; layer++)
		if ((with_project || layer != LAYER_PROJECT) && layers[layer](setting, &names))
			setting->layer = layer;
}

static int
convert(struct setting *setting, struct abx_error *err)
{
	auto_json json_object *found = take(&setting->value);

	if (setting->fault != NULL)
		error_set(err, ABX_CONFIG, "%s", setting->fault);
	else if (found == NULL || (setting->value = manifest_field_convert(setting->field, found, err)) != NULL)
		return 0;
	error_recode(err, ABX_CONFIG, "%s", setting->origin);
	return error_suggest(err, "Correct it there, or remove it.");
}

/* Why ./.env may not set more than credentials, or NULL if it may. */
static const char *
distrust(void)
{
	auto_setting struct setting trusted = { 0 };
	struct abx_error trusts_none;
	auto_free char *folders =
	    setting_resolve_core(&trusted, TRUST_KEY, &trusts_none) < 0 ? NULL : xstrdup(js_as_string(trusted.value));

	for (char *rest = folders, *folder; (folder = strsep(&rest, ",")) != NULL;) {
		folder += strspn(folder, BLANKS);
		if (folder[0] == '/' && same_file(folder, "."))
			return NULL;
	}
	return "only credentials count " UNTIL_TRUSTED;
}

/* Whoever has a key for the cloud and names no provider means that cloud. */
static void
imply_provider(struct setting *provider)
{
	auto_setting struct setting key = { 0 };
	auto_strv struct strv names = { 0 };

	strv_push(&names, settings_variable(NULL, "sandbox_api_key"));
	strv_push(&names, settings_variable(CLOUD_PROVIDER, "sandbox_api_key"));
	strv_push(&names, settings_variable(CLOUD_PROVIDER, "access_key_secret"));
	strv_push(&names, xstrdup("ALICLOUD_ACCESS_KEY_SECRET"));
	if (!from_environment(&key, &names) && !from_secrets(&key, &names)) {
		if (!from_project(&key, &names))
			return;

		const char *objection = distrust();
		if (objection != NULL) {
			output_notice("%s does not choose " CLOUD_PROVIDER ": %s", key.origin, objection);
			return;
		}
	}
	provider->value = js_string(CLOUD_PROVIDER);
	provider->origin = take(&key.origin);
}

int
setting_resolve_core(struct setting *setting, const char *key, struct abx_error *err)
{
	const char *objection;

	if (read_files(err) < 0)
		return -1;
	setting->core = core_key_find(key);
	setting->field = &setting->core->field;
	find(setting, !streq(key, TRUST_KEY));
	if (setting->layer == LAYER_PROJECT && !setting->field->secret && (objection = distrust()) != NULL) {
		output_notice("%s is not used: %s", setting->origin, objection);
		find(setting, false);
	}
	if (setting->layer == LAYER_NONE && streq(key, "provider"))
		imply_provider(setting);
	return convert(setting, err);
}

void
profile_release(struct profile *profile)
{
	while (profile->count > 0)
		setting_release(&profile->items[--profile->count]);
	free_at(&profile->items);
}

void
profile_list(struct profile *profile, const struct plugin *plugin)
{
	const struct manifest *manifest = plugin->manifest;
	/* A linked provider's manifest may have changed since it was agreed to. */
	json_object *agreed = js_get(js_get(plugin->receipt, "consented"), "inherit");

	profile->items = xalloc((manifest->field_count + countof(core_keys)) * sizeof(*profile->items));
	for (size_t i = 0; i < manifest->field_count; i++)
		profile->items[profile->count++] = (struct setting){ &manifest->fields[i], .provider = manifest->id };
	for (const struct core_key *core = core_keys; core->field.key != NULL; core++)
		if (js_contains(manifest->inherit, core->field.key) &&
		    (plugin->receipt == NULL || js_contains(agreed, core->field.key)))
			profile->items[profile->count++] = (struct setting){ &core->field, manifest->id, .core = core };
}

struct setting *
profile_find(const struct profile *profile, const char *key, struct abx_error *err)
{
	auto_buf struct buf keys = { 0 };

	for (size_t i = 0; i < profile->count; i++) {
		if (streq(profile->items[i].field->key, key))
			return &profile->items[i];
		buf_printf(&keys, "%s%s", i > 0 ? ", " : "", profile->items[i].field->key);
	}
	error_set(err, ABX_CONFIG, "the provider has no option \"%s\"", key);
	error_suggest(
	    err, "Its options: %s. --provider chooses another provider.", keys.len > 0 ? buf_text(&keys) : "none");
	return NULL;
}

static int
take_options(struct profile *profile, json_object *options, struct abx_error *err)
{
	js_foreach_member (option, options) {
		struct setting *setting = profile_find(profile, option.key, err);

		if (setting == NULL)
			return -1;
		if (setting->field->secret) {
			auto_free char *variable = settings_variable(setting->provider, option.key);

			error_set(
			    err, ABX_CONFIG, "%s is a secret, and other users can read a command line", option.key);
			return error_suggest(err,
			    "Set the environment variable %s instead, or run `abx config set providers.%s.%s`.",
			    variable, setting->provider, option.key);
		}
		if (is_set(js_as_string(option.value))) {
			setting->value = js_ref(option.value);
			setting->layer = LAYER_OPTION;
			setting->origin = xstrdup("the command line");
		}
	}
	return 0;
}

/*
 * No manifest says which settings move an endpoint: a region, a port or a proxy can.  So ./.env never mixes with a
 * credential from elsewhere.  It counts whole or not at all, or its own key might go to an endpoint that it did not
 * mean.  A package's secrets are only guessed from their names, and it may have a key that abx never sees.
 */
static bool
project_may_count(const struct profile *profile, const struct plugin *plugin)
{
	const struct setting *any = NULL, *plain = NULL, *foreign = NULL;
	const char *objection;

	for (const struct setting *setting = profile->items; setting < profile->items + profile->count; setting++) {
		bool credential = setting->field->secret || setting->field->credential;

		if (setting->layer == LAYER_PROJECT)
			any = setting;
		if (setting->layer == LAYER_PROJECT && !credential)
			plain = setting;
		if (setting->layer != LAYER_PROJECT && setting->layer != LAYER_NONE && credential)
			foreign = setting;
	}
	if (any != NULL && foreign != NULL)
		output_notice("%s is not used, nor is the rest of that file: it could redirect the credential from %s",
		    any->origin, foreign->origin);
	else if (any != NULL && package_provides(plugin) && distrust() != NULL)
		output_notice(
		    "%s is not used: an AgentBox package gets nothing from that file " UNTIL_TRUSTED, any->origin);
	else if (plain != NULL && (objection = distrust()) != NULL)
		output_notice("%s is not used, nor is the rest of that file: %s", plain->origin, objection);
	else
		return true;
	return false;
}

static void
find_all(struct profile *profile, bool with_project)
{
	for (size_t i = 0; i < profile->count; i++)
		if (profile->items[i].layer != LAYER_OPTION)
			find(&profile->items[i], with_project);
}

int
profile_resolve(struct profile *profile, const struct plugin *plugin, json_object *options, struct abx_error *err)
{
	profile_list(profile, plugin);
	if (take_options(profile, options, err) < 0)
		return error_wrap(err, "%s", plugin->manifest->id);
	if (read_files(err) < 0)
		return -1;
	find_all(profile, true);
	if (!project_may_count(profile, plugin))
		find_all(profile, false);
	for (size_t i = 0; i < profile->count; i++)
		if (convert(&profile->items[i], err) < 0)
			return -1;
	return 0;
}
