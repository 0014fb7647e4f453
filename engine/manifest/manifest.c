#include "engine/manifest/manifest.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>

#include "engine/home.h"
#include "engine/manifest/descriptor.h"
#include "engine/manifest/manifest_tables.h"
#include "engine/manifest/toml.h"
#include "engine/manifest/version.h"

#define MANIFEST_MAX (256 * KIB)
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

bool
manifest_id_valid(const char *id)
{
	size_t len = strlen(id);

	return len >= 2 && len <= 40 && islower((unsigned char)id[0]) && strspn(id, LOWER DIGITS "-") == len &&
	    id[len - 1] != '-' && strstr(id, "--") == NULL;
}

bool
manifest_is_builtin(const char *id)
{
	auto_free char *path = xformat("%s/providers/%s/" MANIFEST_NAME, home_libexec(), id);

	return manifest_id_valid(id) && access(path, F_OK) == 0;
}

static int
read_provider(struct section *section, struct abx_error *err)
{
	struct manifest *manifest = section->manifest;

	if (section_read(section, err, JS_FIELD("id", &manifest->id, .required = true),
		JS_FIELD("version", &manifest->version, .required = true), JS_FIELD("name", &manifest->name),
		SECTION_TEXT("name_zh"), SECTION_TEXT("description"), SECTION_TEXT("description_zh"),
		SECTION_TEXT("license"), SECTION_TEXT("homepage")) < 0)
		return -1;
	if (!manifest_id_valid(manifest->id))
		return section_fault(section, "id", err,
		    "must be 2 to 40 lower-case letters, digits and single hyphens, and start with a letter");
	if (!version_valid(manifest->version))
		return section_fault(section, "version", err, "must look like 1.2.3");
	if (!is_set(manifest->name))
		manifest->name = manifest->id;
	return 0;
}

static int
read_features(struct section *section, struct abx_error *err)
{
	auto_json json_object *known = epp_capability_names(EPP_FEATURES);
	json_object *names = NULL;

	if (section_read(section, err, JS_FIELD("supported", &names, .shape = JS_STRINGS)) < 0)
		return -1;
	js_foreach (name, names)
		if (!js_contains(known, js_as_string(name)))
			return section_fault(
			    section, "supported", err, "holds the unknown feature \"%s\"", js_as_string(name));
	section->manifest->capabilities |= epp_capabilities_from_names(names);
	return 0;
}

/* A plugin cannot know what its host can do, so each feature brings the extensions that serve it. */
static void
allow_for_host(struct manifest *manifest)
{
	static const struct {
		uint64_t features, extensions;
	} served[] = {
		{ EPP_LIFECYCLE, EPP_CHECKPOINTS | EPP_FORK | EPP_TEMPLATES | EPP_PRUNE },
		{ EPP_EXEC_RUN | EPP_EXEC_STREAM, EPP_EXEC_PIPE },
		{ EPP_PROCESSES, EPP_PROCESS_FEED | EPP_PROCESS_ATTACH },
		{ EPP_PTY, EPP_PTY_PIPE | EPP_PROCESS_FEED },
		{ EPP_FILES, EPP_FILES_PIPE | EPP_FILES_WALK | EPP_FILES_ARCHIVE },
		{ EPP_WATCH, EPP_FILES_EVENTS },
		{ EPP_CODE,
		    EPP_CODE_STATELESS | EPP_CODE_DEFAULT_CONTEXT | EPP_CONTEXT_CREATE | EPP_CONTEXT_EXECUTE |
			EPP_CONTEXT_LIST | EPP_CONTEXT_RESTART | EPP_CONTEXT_DELETE },
	};

	manifest->capabilities |= EPP_CONCURRENT;
	manifest->possible |= EPP_DOCTOR;
	for (size_t i = 0; i < countof(served); i++)
		if (manifest->capabilities & served[i].features)
			manifest->possible |= served[i].extensions;

	/* The contract dialect declares running code as operations, which have the extensions' names. */
	js_foreach_member (consumer, manifest->operations)
		manifest->possible |= epp_capabilities_from_names(consumer.value) & EPP_EXTENSIONS;
}

/* An unknown extension may be one from a later release. */
static int
read_extensions(struct section *section, struct abx_error *err)
{
	auto_json json_object *known = epp_capability_names(EPP_EXTENSIONS);
	json_object *names = NULL;

	if (section_read(section, err, JS_FIELD("supported", &names, .shape = JS_STRINGS)) < 0)
		return -1;
	js_foreach (name, names) {
		if (js_contains(known, js_as_string(name)))
			continue;

		auto_free char *words =
		    xformat("holds the unknown extension \"%s\", which goes unused", js_as_string(name));
		section_warn(section, "supported", words);
	}
	section->manifest->capabilities |= epp_capabilities_from_names(names) & EPP_EXTENSIONS;
	return 0;
}

/* For a table of lists of strings. */
static int
refuse_repeats(const struct section *section, struct abx_error *err)
{
	js_foreach_member (list, section->table) {
		auto_json json_object *seen = js_object();

		js_foreach (item, list.value) {
			if (js_has(seen, js_as_string(item)))
				return section_fault(section, list.key, err, "holds \"%s\" twice", js_as_string(item));
			js_set(seen, JS_NULL(js_as_string(item)));
		}
	}
	return 0;
}

static const char *
operation_fault(const struct manifest *manifest, const char *consumer, const char *name)
{
	if (!epp_operation_known(name))
		return "is no operation";
	if (has_prefix(name, "code.") && !streq(manifest->kind, "node"))
		return "only the kind node may list here; others use [extensions]";
	return streq(name, "template.prepare") && streq(consumer, "python") ? "is for cli only" : NULL;
}

static int
read_operations(struct section *section, struct abx_error *err)
{
	if (section->table == NULL)
		return 0;
	section->closed = true;
	if (section_read(section, err, SECTION_TREE("cli", JS_STRINGS, .required = true),
		SECTION_TREE("python", JS_STRINGS, .required = true)) < 0)
		return -1;
	js_foreach_member (consumer, section->table) {
		js_foreach (item, consumer.value) {
			const char *name = js_as_string(item);
			const char *fault = operation_fault(section->manifest, consumer.key, name);

			if (fault != NULL)
				return section_fault(section, consumer.key, err, "holds \"%s\", which %s", name, fault);
		}
	}
	section->manifest->operations = section->table;
	return refuse_repeats(section, err);
}

static int
read_workflow(struct section *section, struct abx_error *err)
{
	json_object *inputs = NULL, *placeholders = NULL;

	section->closed = true;
	if (section_read(section, err,
		JS_FIELD("inputs", &inputs, .shape = JS_STRINGS,
		    .choices = JS_CHOICES("source", "image", "managed", "service")),
		SECTION_TREE("startups", JS_STRINGS, .choices = JS_CHOICES("exec", "entrypoint", "none")),
		JS_FIELD("source_placeholders", &placeholders, .shape = JS_STRINGS,
		    .choices = JS_CHOICES("<region>", "<tag>"))) < 0)
		return -1;
	if (js_count(placeholders) > 0 &&
	    !(js_contains(inputs, "source") &&
		js_contains(js_get(section->manifest->operations, "cli"), "template.prepare")))
		return section_fault(
		    section, "source_placeholders", err, "needs the input source and the operation template.prepare");
	return refuse_repeats(section, err);
}

/* It serves other tools' template generators, so only its types matter here. */
static int
read_template(struct section *section, struct abx_error *err)
{
	json_object *ports = NULL;

	if (section_read(section, err, SECTION_TEXT("base_image"), SECTION_FLAG("entrypoint_replaceable"),
		SECTION_TEXT("server_start", .choices = JS_CHOICES("image_cmd", "platform_start_cmd")),
		SECTION_TREE("cmd", JS_STRINGS), SECTION_TEXT("start_cmd"), SECTION_TEXT("ready_cmd"),
		SECTION_TEXT("arch"), SECTION_TEXT("user"), SECTION_TEXT("workdir"), SECTION_TEXT("registry"),
		JS_FIELD("reserved_ports", &ports, .shape = JS_ARRAY)) < 0)
		return -1;
	js_foreach (port, ports)
		if (!js_is(port, json_type_int) || js_as_number(port) < 1 || js_as_number(port) > UINT16_MAX)
			return section_fault(
			    section, "reserved_ports", err, "must hold numbers from 1 to %d", UINT16_MAX);
	return 0;
}

/* In the order in which they are read. */
static const struct {
	const char *name;
	int (*read)(struct section *, struct abx_error *);
} tables[] = {
	{ "provider", read_provider },
	{ "runtime", manifest_read_runtime },
	{ "compat", manifest_read_compat },
	{ "endpoint", manifest_read_endpoint },
	{ "features", read_features },
	{ "extensions", read_extensions },
	{ "operations", read_operations },
	{ "workflow", read_workflow },
	{ "security", manifest_read_security },
	{ "core", manifest_read_core },
	{ "config", manifest_read_config },
	{ "auth", manifest_read_auth },
	{ "commands", descriptor_read_all },
	{ "template", read_template },
};

static bool
is_required(const struct manifest *manifest, const char *table)
{
	if (streq(table, "endpoint"))
		return streq(manifest->kind, "rest");
	if (streq(table, "operations"))
		return js_has(manifest->tree, "operation_contract_version");
	return list_index(JS_CHOICES("provider", "runtime", "features"), table) >= 0;
}

static int
read_tables(struct manifest *manifest, struct abx_error *err)
{
	struct section top = { .manifest = manifest, .table = manifest->tree };
	int64_t format = 1, contract = EPP_CONTRACT_VERSION;
	json_object *table;
	struct js_field fields[2 + countof(tables) + 1] = {
		JS_FIELD("manifest_version", &format, .required = true),
		JS_FIELD("operation_contract_version", &contract, .required = js_has(top.table, "operations")),
	};

	for (size_t i = 0; i < countof(tables); i++)
		fields[2 + i] = (struct js_field)JS_FIELD(tables[i].name, &table, .shape = JS_OBJECT);
	if (section_read_fields(&top, fields, err) < 0)
		return -1;
	if (format != 1 || contract != EPP_CONTRACT_VERSION)
		return section_fault(&top, fields[format != 1 ? 0 : 1].name, err, "must be 1");

	for (size_t i = 0; i < countof(tables); i++) {
		struct section section = section_enter(&top, tables[i].name);

		if (section.table == NULL && is_required(manifest, tables[i].name))
			return error_set(err, ABX_BAD_VALUE, "[%s] is missing", tables[i].name);
		if (tables[i].read(&section, err) < 0)
			return -1;
	}
	if (manifest->command == NULL)
		allow_for_host(manifest);
	manifest->possible |= manifest->capabilities;
	return 0;
}

struct manifest *
manifest_load_as(const char *root, const char *origin, struct abx_error *err)
{
	auto_free char *path = xformat("%s/" MANIFEST_NAME, root), *shown = xformat("%s/" MANIFEST_NAME, origin);
	size_t len;
	auto_free char *text = read_file_at(AT_FDCWD, path, MANIFEST_MAX, &len);
	char fault[256];

	if (text == NULL) {
		if (errno == EFBIG)
			error_set(err, ABX_MANIFEST, "%s is larger than %zu KiB", shown, MANIFEST_MAX / KIB);
		else
			error_errno(err, ABX_MANIFEST, "cannot read %s", shown);
		return NULL;
	}

	auto_manifest struct manifest *manifest = xalloc(sizeof(*manifest));
	if ((manifest->tree = toml_parse(text, len, fault, sizeof(fault))) == NULL)
		error_set(err, ABX_MANIFEST, "%s", fault);
	if (manifest->tree == NULL || read_tables(manifest, err) < 0) {
		error_recode(err, err->code == ABX_VERSION ? ABX_VERSION : ABX_MANIFEST, "%s", shown);
		return NULL;
	}
	for (size_t i = 0; i < manifest->warnings.count; i++) {
		auto_free char *bare = manifest->warnings.items[i];

		manifest->warnings.items[i] = xformat("%s: %s", shown, bare);
	}
	return take(&manifest);
}

struct manifest *
manifest_load(const char *root, struct abx_error *err)
{
	return manifest_load_as(root, root, err);
}

/* Strings, numbers, booleans and arrays of them are written alike in JSON and TOML. */
void
manifest_print(struct buf *out, const char *prefix, json_object *table)
{
	js_foreach_member (member, table) {
		auto_free char *deeper = xformat("%s%s.", prefix, member.key);

		if (!js_is(member.value, json_type_object) || js_count(member.value) == 0)
			buf_printf(out, "%s%s = %s\n", prefix, member.key, js_print(member.value, NULL));
		else
			manifest_print(out, deeper, member.value);
	}
}

void
manifest_free(struct manifest *manifest)
{
	if (manifest == NULL)
		return;
	js_release(&manifest->tree);
	strv_release(&manifest->warnings);
	free(manifest->entry);
	free(manifest->fields);
	free(manifest);
}

void
manifest_release(struct manifest **slot)
{
	manifest_free(take(slot));
}

const struct config_field *
manifest_field(const struct manifest *manifest, const char *key)
{
	for (size_t i = 0; i < manifest->field_count; i++)
		if (streq(manifest->fields[i].key, key))
			return &manifest->fields[i];
	return NULL;
}

static json_object *
convert_choice(const struct config_field *field, const char *text, struct abx_error *err)
{
	auto_buf struct buf choices = { 0 };

	js_foreach (choice, field->choices) {
		if (strcasecmp(js_as_string(choice), text) == 0)
			return js_ref(choice);
		buf_printf(&choices, "%s%s", choice_index > 0 ? ", " : "", js_as_string(choice));
	}
	error_set(err, ABX_BAD_VALUE, "\"%s\" must be one of %s", field->key, buf_text(&choices));
	return NULL;
}

json_object *
manifest_field_convert(const struct config_field *field, json_object *value, struct abx_error *err)
{
	auto_json json_object *alone = js_object(JS_REF(field->key, value));
	auto_buf struct buf joined = { 0 };
	const char *text;
	int64_t whole;
	double real;
	bool flag;

	if (streq(field->type, "int"))
		return js_read_text(alone, err, JS_FIELD(field->key, &whole, .required = true)) < 0 ? NULL
												    : js_int(whole);
	if (streq(field->type, "float"))
		return js_read_text(alone, err, JS_FIELD(field->key, &real, .required = true)) < 0 ? NULL
												   : js_number(real);
	if (streq(field->type, "bool"))
		return js_read_text(alone, err, JS_FIELD(field->key, &flag, .required = true)) < 0 ? NULL
												   : js_bool(flag);
	if (streq(field->type, "csv") && js_is(value, json_type_array)) {
		js_foreach (item, value)
			buf_printf(&joined, "%s%s", item_index > 0 ? "," : "", js_as_text(item));
		return js_string(buf_text(&joined));
	}
	if (js_is(value, json_type_int))
		js_set(alone, JS_STR(field->key, js_as_text(value)));
	if (js_read(alone, err, JS_FIELD(field->key, &text, .required = true)) < 0)
		return NULL;
	return streq(field->type, "enum") ? convert_choice(field, text, err) : js_string(text);
}
