/* abx config and abx provider config.  Neither needs the engine. */
#include <bsd/readpassphrase.h>
#include <ctype.h>

#include "cli/cmd.h"
#include "cli/connection.h"
#include "cli/input.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/settings/layers.h"
#include "cli/settings/settings.h"
#include "cli/settings/toml_edit.h"
#include "cli/table.h"
#include "epp/text.h"

#define MASK "****"
#define BLANKS " \t\r\n"
#define VALUE_MAX (64 * KIB)
#define TERMINAL_LINE_MAX 4095
#define SCOPE_PREFIX "providers."

/* What a command is about. */
struct subject {
	struct plugin *plugin; /* NULL for a core key */
	struct profile profile;
	struct setting core, *setting;
};

#define auto_subject __attribute__((cleanup(subject_release)))

static void
subject_release(struct subject *subject)
{
	setting_release(&subject->core);
	profile_release(&subject->profile);
	plugin_release(&subject->plugin);
}

/* provider is NULL for the chosen one. */
static int
open_provider(struct subject *subject, const struct invocation *inv, const char *provider, struct abx_error *err)
{
	const char *named = provider != NULL ? provider : flag_text(inv, "provider", NULL);
	auto_free char *id = named != NULL ? xstrdup(named) : connection_default_provider(err);

	if (id == NULL || (subject->plugin = catalog_get(id, err)) == NULL)
		return -1;
	profile_list(&subject->profile, subject->plugin);
	return 0;
}

static int
open_key(
    struct subject *subject, const struct invocation *inv, const char *provider, const char *key, struct abx_error *err)
{
	const struct core_key *core = provider == NULL ? core_key_find(key) : NULL;
	const char *scope = provider == NULL && has_prefix(key, SCOPE_PREFIX) ? key + strlen(SCOPE_PREFIX) : "";
	const char *dot = strchr(scope, '.');
	auto_free char *id = dot != NULL ? xcheck(strndup(scope, dot - scope)) : xstrdup(provider);

	if (strchr(key, '=') != NULL) {
		error_set(err, ABX_CONFIG, "%.*s=... is no key", (int)strcspn(key, "="), key);
		error_suggest(err, "Put a blank between the key and its value, not =.");
		return -1;
	}
	/* With --provider, a key that it can inherit is set for it alone. */
	if (core != NULL && (core->member == NULL || !flag_given(inv, "provider"))) {
		subject->core = (struct setting){ &core->field, .core = core };
		subject->setting = &subject->core;
		return 0;
	}
	if (open_provider(subject, inv, id, err) < 0)
		return -1;
	if ((subject->setting = profile_find(&subject->profile, dot != NULL ? dot + 1 : key, err)) == NULL)
		return error_wrap(err, "%s", subject->plugin->manifest->id);
	return 0;
}

static int
resolve(struct subject *subject, const struct invocation *inv, struct abx_error *err)
{
	const char *key = subject->setting != NULL ? subject->setting->field->key : NULL;

	if (subject->plugin == NULL)
		return setting_resolve_core(&subject->core, key, err);
	subject->setting = NULL;
	profile_release(&subject->profile);
	if (profile_resolve(&subject->profile, subject->plugin, flag_value(inv, "opt"), err) < 0)
		return -1;
	return key != NULL && (subject->setting = profile_find(&subject->profile, key, err)) == NULL ? -1 : 0;
}

static char *
full_key(const struct setting *setting)
{
	return setting->provider != NULL ? setting_path(setting) : xstrdup(setting->field->key);
}

static bool
has_password(const char *url)
{
	const char *authority = strstr(url, "://");
	size_t user_len = authority != NULL ? strcspn(authority += 3, "@/") : 0;

	return user_len > 0 && authority[user_len] == '@' && memchr(authority, ':', user_len) != NULL;
}

/* The value in force, fit to be shown; NULL if there is none. */
static json_object *
shown_value(const struct setting *setting)
{
	if (setting->value != NULL)
		return setting->field->secret || has_password(js_as_text(setting->value)) ? js_string(MASK)
											  : js_ref(setting->value);
	if (setting->provider == NULL && streq(setting->field->key, "provider"))
		return js_string(DEFAULT_PROVIDER);
	return js_ref(setting->field->fallback);
}

static const char *
source(const struct setting *setting)
{
	static const char *const names[] = { [LAYER_OPTION] = "option",
		[LAYER_ENVIRONMENT] = "env",
		[LAYER_PROJECT] = "project",
		[LAYER_SECRETS] = "user",
		[LAYER_CONFIG] = "user" };
	auto_json json_object *value = shown_value(setting);

	return setting->layer != LAYER_NONE ? names[setting->layer] : value != NULL ? "default" : "not set";
}

static json_object *
row(const struct setting *setting, const char *key)
{
	auto_json json_object *value = shown_value(setting);

	return js_object(JS_STR("Key", key),
	    JS_STR("Type", streq(setting->field->type, "string") ? "str" : setting->field->type),
	    JS_STR("Value", value != NULL ? js_as_text(value) : ""),
	    JS_STR("Secret", setting->field->secret ? "yes" : ""),
	    JS_STR("Required", setting->field->required ? "yes" : ""), JS_STR("Source", source(setting)),
	    JS_STR("Origin", setting->origin != NULL ? setting->origin : ""));
}

static int
list(struct invocation *inv, const char *provider, const char *, const char *, struct abx_error *err)
{
	auto_subject struct subject subject = { 0 };
	auto_json json_object *rows = js_array();

	for (const struct core_key *core = core_keys; provider == NULL && core->field.key != NULL; core++) {
		auto_setting struct setting setting = { 0 };

		if (setting_resolve_core(&setting, core->field.key, err) < 0)
			return -1;
		if (setting.value != NULL || !core->for_sdks)
			js_append(rows, row(&setting, core->field.key));
	}
	if (open_provider(&subject, inv, provider, err) < 0 || resolve(&subject, inv, err) < 0)
		return -1;
	for (size_t i = 0; i < subject.profile.count; i++) {
		const struct setting *setting = &subject.profile.items[i];
		auto_free char *key = full_key(setting);

		js_append(rows, row(setting, provider != NULL ? setting->field->key : key));
	}
	table_print(rows, NULL);
	return 0;
}

static int
get(struct invocation *inv, const char *provider, const char *key, const char *, struct abx_error *err)
{
	auto_subject struct subject subject = { 0 };

	if (open_key(&subject, inv, provider, key, err) < 0 || resolve(&subject, inv, err) < 0)
		return -1;

	auto_free char *name = full_key(subject.setting);
	auto_json json_object *value = shown_value(subject.setting);
	auto_json json_object *json = js_object(JS_STR("key", name), JS_REF("value", value),
	    JS_STR("source", source(subject.setting)), JS_STR("origin", subject.setting->origin));
	if (output.json)
		output_json(json);
	else if (value != NULL)
		output_line("%s", js_as_text(value));
	return value == NULL;
}

static char *
trim(char *text)
{
	for (char *end = strchr(text, '\0'); end > text && strchr(BLANKS, end[-1]) != NULL; end--)
		end[-1] = '\0';
	return text + strspn(text, BLANKS);
}

static bool
is_plain_text(const char *text)
{
	for (const char *c = text; *c != '\0'; c++)
		if (iscntrl((unsigned char)*c) && strchr(BLANKS, *c) == NULL)
			return false;
	return utf8_valid(text, strlen(text));
}

static bool
all_absolute(const char *paths)
{
	for (const char *path = paths; path != NULL; path = strchr(path, ','))
		if (*(path += strspn(path, ", ")) != '/' && *path != '\0')
			return false;
	return true;
}

static int
forget(const char *path, const char *variable, struct abx_error *err)
{
	if (path != NULL && settings_put_config(path, NULL, err) < 0)
		return -1;
	return variable != NULL ? settings_put_variable(variable, NULL, err) : 0;
}

static int
store(const struct setting *setting, const char *text, struct abx_error *err)
{
	auto_free char *path = setting_path(setting), *sdk_path = setting_sdk_path(setting);
	auto_free char *variable = settings_variable(setting->provider, setting->field->key);
	const char *sdk_variable = setting_sdk_variable(setting);

	if (!is_set(text))
		return forget(path, variable, err) < 0 ? -1 : forget(sdk_path, sdk_variable, err);
	if (!is_plain_text(text))
		return error_set(err, ABX_CONFIG, "the value has a control character, or is not UTF-8");

	auto_json json_object *given = js_string(text);
	auto_json json_object *value = manifest_field_convert(setting->field, given, err);
	if (value == NULL)
		return error_recode(err, ABX_CONFIG, "bad value");
	if (setting->provider == NULL && streq(setting->field->key, "provider") && !catalog_has(text))
		return error_set(err, ABX_NO_PROVIDER, "the provider %s is not installed", text);
	if (setting->provider == NULL && streq(setting->field->key, TRUST_KEY) && !all_absolute(text))
		return error_set(err, ABX_CONFIG, TRUST_KEY " takes absolute paths, such as \"$PWD\"");
	if (sdk_variable != NULL)
		return settings_put_variable(sdk_variable, text, err) < 0 ? -1 : forget(path, variable, err);
	return setting->field->secret ? settings_put_variable(variable, text, err)
				      : settings_put_config(path, value, err);
}

/* An empty text deletes. */
static int
change(struct subject *subject, const struct invocation *inv, const char *text, struct abx_error *err)
{
	auto_free char *name = full_key(subject->setting);
	auto_json json_object *result = js_object(JS_STR("key", name));
	enum layer written = subject->setting->field->secret || setting_sdk_variable(subject->setting) != NULL
	    ? LAYER_SECRETS
	    : LAYER_CONFIG;
	struct abx_error fault;

	if (store(subject->setting, text, err) < 0)
		return -1;
	output_success(result, "%s %s", is_set(text) ? "Set" : "Deleted", name);
	layers_forget();
	if (resolve(subject, inv, &fault) < 0)
		output_notice("%s", fault.msg);
	else if (subject->setting->layer != LAYER_NONE && (subject->setting->layer < written || !is_set(text)))
		output_notice("the value in force comes from %s", subject->setting->origin);
	return 0;
}

static int
ask(struct buf *answer, const struct setting *setting, const char *hint, struct abx_error *err)
{
	auto_free char *raw = xformat("%s%s: ", setting->field->key, hint);
	auto_free char *prompt = text_printable(raw, strlen(raw));
	int flags = setting->field->secret ? RPP_ECHO_OFF : RPP_ECHO_ON;

	if (readpassphrase(prompt, buf_reserve(answer, VALUE_MAX), VALUE_MAX, flags | RPP_REQUIRE_TTY) == NULL)
		return error_errno(err, ABX_CONFIG, "cannot read from the terminal");
	answer->len = strlen(answer->data);
	if (answer->len >= TERMINAL_LINE_MAX) {
		error_set(
		    err, ABX_CONFIG, "a terminal cuts a line at %d bytes; nothing was changed", TERMINAL_LINE_MAX);
		return error_suggest(err, "Give - as the value, and send it to stdin.");
	}
	return interrupt_check(err);
}

static int
read_input(struct buf *text, struct abx_error *err)
{
	auto_free char *given = input_text("-", VALUE_MAX, ABX_CONFIG, err);

	if (given == NULL)
		return -1;
	buf_add_text(text, given);
	return 0;
}

static int
set(struct invocation *inv, const char *provider, const char *key, const char *value, struct abx_error *err)
{
	auto_subject struct subject subject = { 0 };
	auto_buf struct buf text = { 0 };

	if (open_key(&subject, inv, provider, key, err) < 0)
		return -1;
	if (value != NULL && !streq(value, "-")) {
		buf_add_text(&text, value);
		return change(&subject, inv, trim(buf_text(&text)), err);
	}
	if (value == NULL && !output_can_ask()) {
		error_set(err, ABX_CONFIG, "%s needs a value, and abx cannot ask here", key);
		return error_suggest(err, "Give the value after the key, or give - and send it to stdin.");
	}
	if ((value == NULL ? ask(&text, subject.setting, "", err) : read_input(&text, err)) < 0)
		return -1;
	/* A pipe whose writer has failed must not cost the stored value. */
	if (!is_set(value = trim(buf_text(&text))))
		return error_set(err, ABX_CONFIG, "no value was given; nothing was changed");
	return change(&subject, inv, value, err);
}

static int
unset(struct invocation *inv, const char *provider, const char *key, const char *, struct abx_error *err)
{
	return set(inv, provider, key, "", err);
}

/* Until the answer is good.  An empty one keeps what there is. */
static int
interview(const struct manifest *manifest, const struct setting *setting, struct abx_error *err)
{
	json_object *declared = js_get(toml_find(manifest->tree, "config.fields"), setting->field->key);
	const char *description = js_as_string(js_get(declared, "description"));
	auto_json json_object *current = shown_value(setting);
	auto_free char *hint = current != NULL ? xformat(" [%s]", js_as_text(current))
					       : xstrdup(setting->field->required ? " (required)" : "");

	if (is_set(description))
		output_line("%s", description);
	for (;;) {
		auto_buf struct buf answer = { 0 };

		if (ask(&answer, setting, hint, err) < 0)
			return -1;

		const char *text = trim(buf_text(&answer));
		if (!is_set(text) || store(setting, text, err) == 0)
			return 0;
		output_notice("%s", err->msg);
	}
}

static int
init(struct invocation *inv, const char *provider, const char *, const char *, struct abx_error *err)
{
	auto_subject struct subject subject = { 0 };
	auto_json json_object *commands = js_array();
	auto_json json_object *json = js_object(JS_REF("commands", commands));
	bool asks = output_can_ask() && !flag_given(inv, "yes");

	if (open_provider(&subject, inv, provider, err) < 0 || resolve(&subject, inv, err) < 0)
		return -1;
	for (size_t i = 0; i < subject.profile.count; i++) {
		const struct setting *setting = &subject.profile.items[i];
		auto_free char *key = full_key(setting);
		auto_free char *command = xformat("abx config set %s%s", key, setting->field->secret ? "" : " VALUE");

		if (asks && interview(subject.plugin->manifest, setting, err) < 0)
			return -1;
		if (!asks && !output.json)
			output_line("%s", command);
		js_append(commands, js_string(command));
	}
	if (asks)
		output_line("Check the settings with `abx provider doctor %s`.", subject.plugin->manifest->id);
	if (output.json)
		output_json(json);
	return 0;
}

static const struct action {
	const char *name;
	int (*run)(
	    struct invocation *inv, const char *provider, const char *key, const char *value, struct abx_error *err);
	size_t min_operands, max_operands;
} actions[] = {
	{ "list", list, 0, 0 },
	{ "get", get, 1, 1 },
	{ "set", set, 1, 2 },
	{ "delete", unset, 1, 1 },
	{ "unset", unset, 1, 1 },
	{ "init", init, 0, 0 },
};

/* The action's own operands start at first. */
static int
act(struct invocation *inv, const char *name, const char *provider, size_t first, struct abx_error *err)
{
	size_t count = inv->operands.count - first;

	for (const struct action *action = actions; action < actions + countof(actions); action++)
		if (streq(action->name, name) && count >= action->min_operands && count <= action->max_operands)
			return action->run(inv, provider, operand(inv, first), operand(inv, first + 1), err);
	error_set(err, ABX_BAD_VALUE, "%s needs %s", buf_text(&inv->path), inv->command->operands);
	return invocation_misuse(inv, err);
}

static int
handle_config(struct invocation *inv, struct abx_error *err)
{
	return act(inv, inv->command->name, NULL, 0, err);
}

static int
handle_provider_config(struct invocation *inv, struct abx_error *err)
{
	return act(inv, operand(inv, 1), operand(inv, 0), 2, err);
}

static const struct command config_list = { "list", "Show the settings in force, and where each comes from",
	.handler = handle_config };

static const struct command config_get = { "get", "Print a setting; exit 1 if it has no value", OPERANDS("KEY", 1),
	.handler = handle_config };

static const struct command config_set = {
	.name = "set",
	.summary = "Store a setting",
	.details = "Without VALUE abx asks, and does not echo a secret. With - it reads stdin. An empty VALUE deletes.",
	.operands = "KEY [VALUE]",
	.min_operands = 1,
	.max_operands = 2,
	.handler = handle_config,
};

static const struct command config_delete = { "delete", "Remove a stored setting", OPERANDS("KEY", 1),
	.handler = handle_config };

static const struct command config_unset = { "unset", "The same as delete", OPERANDS("KEY", 1),
	.handler = handle_config };

static const struct command config_init = { "init", "Ask for each setting of the provider",
	.flags = FLAGS(FLAG("yes", 'y', .help = "Ask nothing, and print the commands that set them")),
	.handler = handle_config };

const struct command cmd_config = {
	.name = "config",
	.summary = "Show and change settings",
	.details = "KEY is a core key, providers.ID.KEY, or an option of the chosen provider.",
	.subcommands = SUBCOMMANDS(&config_list, &config_get, &config_set, &config_delete, &config_unset, &config_init),
};

const struct command cmd_provider_config = {
	.name = "config",
	.summary = "Show and change one provider's settings",
	.operands = "ID list|get KEY|set KEY [VALUE]|unset KEY|init",
	.min_operands = 2,
	.max_operands = 4,
	.handler = handle_provider_config,
};
