/* The tables of a manifest that say how the provider runs, and whether it can here. */
#include <fnmatch.h>
#include <sys/utsname.h>

#include "engine/manifest/manifest_tables.h"
#include "engine/manifest/version.h"

#define TIMEOUT_RANGE .min = 100, .max = 3600000

/* Mark the fault just set as one of this machine or release rather than of the file. */
static int
incompatible(struct abx_error *err)
{
	err->code = ABX_VERSION;
	return -1;
}

/* A relative path without "." and "..", newly allocated; NULL if it climbs out of its folder. */
static char *
normal_path(const char *path)
{
	auto_buf struct buf normal = { 0 };

	for (; *path != '\0'; path += strspn(path, "/\\")) {
		size_t len = strcspn(path, "/\\");

		if (len == 2 && has_prefix(path, "..")) {
			if (normal.len == 0)
				return NULL;

			const char *slash = memrchr(normal.data, '/', normal.len);
			normal.len = slash != NULL ? (size_t)(slash - normal.data) : 0;
		} else if (len > 1 || (len == 1 && path[0] != '.')) {
			buf_printf(&normal, "%s%.*s", normal.len > 0 ? "/" : "", (int)len, path);
		}
		path += len;
	}
	return buf_take(&normal);
}

static bool
has_form(const char *text, const char *pattern)
{
	return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static int
check_command(const struct section *section, const char *key, struct abx_error *err)
{
	json_object *command;

	if (js_read(section->table, err, JS_FIELD(key, &command, .required = true, .shape = JS_STRINGS)) < 0)
		return section_blame(section, key, err);
	if (js_count(command) == 0)
		return section_fault(section, key, err, "must name a program");
	js_foreach (item, command) {
		const char *word = js_as_string(item);
		auto_free char *normal = normal_path(word);

		if (!is_set(word))
			return section_fault(section, key, err, "must not hold an empty word");
		if (normal == NULL && (item_index == 0 || has_prefix(word, "./")))
			return section_fault(section, key, err, "leaves the provider's folder with %s", word);
		if (item_index == 0 && has_form(word, "*.@(bat|cmd|ps1)"))
			return section_fault(section, key, err, "must not start with a Windows script");
	}
	return 0;
}

/* uname's name for an architecture that Go or Node.js spells otherwise. */
static const char *
architecture(const char *name)
{
	if (streq(name, "amd64") || streq(name, "x64"))
		return "x86_64";
	return streq(name, "arm64") ? "aarch64" : name;
}

static int
choose_command(const struct section *runtime, struct abx_error *err)
{
	struct section by_arch = section_enter(runtime, "command_by_arch");
	json_object *chosen = NULL;
	struct utsname host;

	uname(&host);
	if ((js_has(runtime->table, "command") || by_arch.table == NULL) && check_command(runtime, "command", err) < 0)
		return -1;
	js_foreach_member (entry, by_arch.table) {
		if (check_command(&by_arch, entry.key, err) < 0)
			return -1;
		if (!streq(architecture(entry.key), host.machine))
			continue;
		if (chosen != NULL)
			return section_fault(&by_arch, entry.key, err, "is a second command for %s", host.machine);
		chosen = entry.value;
	}
	runtime->manifest->command = chosen != NULL ? chosen : js_get(runtime->table, "command");
	if (runtime->manifest->command != NULL)
		return 0;
	section_fault(runtime, "command_by_arch", err, "has nothing for this machine, which is %s", host.machine);
	return incompatible(err);
}

static int
read_entry(const struct section *runtime, const char *entry, struct abx_error *err)
{
	if (has_form(entry, "[!/\\\\]*.@(mjs|js)") && (runtime->manifest->entry = normal_path(entry)) != NULL)
		return 0;
	return section_fault(runtime, "entry", err, "must be a .mjs or .js file inside the provider's folder");
}

int
manifest_read_runtime(struct section *section, struct abx_error *err)
{
	struct manifest *manifest = section->manifest;
	json_object *platforms = NULL;
	const char *entry = "";

	manifest->startup_timeout_ms = 10000;
	manifest->call_timeout_ms = 60000;
	if (section_read(section, err,
		JS_FIELD("kind", &manifest->kind, .required = true, .choices = JS_CHOICES("exec", "rest", "node")),
		SECTION_TREE("command", JS_STRINGS), SECTION_TREE("command_by_arch", JS_OBJECT),
		JS_FIELD("entry", &entry), JS_FIELD("platforms", &platforms, .shape = JS_STRINGS),
		JS_FIELD("startup_timeout_ms", &manifest->startup_timeout_ms, TIMEOUT_RANGE),
		JS_FIELD("call_timeout_ms", &manifest->call_timeout_ms, TIMEOUT_RANGE)) < 0)
		return -1;
	if (js_count(platforms) > 0 && !js_contains(platforms, "linux")) {
		section_fault(section, "platforms", err, "lacks linux");
		return incompatible(err);
	}
	if (streq(manifest->kind, "node"))
		return read_entry(section, entry, err);
	return streq(manifest->kind, "exec") ? choose_command(section, err) : 0;
}

int
manifest_read_compat(struct section *section, struct abx_error *err)
{
	const char *kind = section->manifest->kind;
	const char *spoken = streq(kind, "exec") ? EPP_PROTOCOL : streq(kind, "rest") ? "e2b-rest/1" : "node/1";
	const char *protocol = spoken;

	if (section_read(section, err, JS_FIELD("protocol", &protocol), SECTION_TREE("requires", JS_STRING_MAP)) < 0)
		return -1;
	if (!streq(protocol, spoken)) {
		section_fault(section, "protocol", err, "is %s, but abx speaks %s to this kind", protocol, spoken);
		return incompatible(err);
	}

	struct section needs = section_enter(section, "requires");
	js_foreach_member (need, needs.table) {
		const char *wanted = js_as_string(need.value);
		int verdict = version_satisfies(PACKAGE_VERSION, wanted);

		if (verdict < 0)
			return section_fault(&needs, need.key, err, "must look like >=0.3");
		if (verdict == 0 && streq(need.key, "cli")) {
			section_fault(&needs, need.key, err, "needs abx %s, and this is " PACKAGE_VERSION, wanted);
			return incompatible(err);
		}
	}
	return 0;
}

int
manifest_read_endpoint(struct section *section, struct abx_error *err)
{
	struct section auth = section_enter(section, "auth"), derive = section_enter(section, "derive");
	const char *base_url = NULL;

	derive.closed = true;
	if (section_read(section, err, JS_FIELD("base_url", &base_url), SECTION_TEXT("domain"),
		SECTION_TREE("auth", JS_OBJECT), SECTION_TREE("derive", JS_OBJECT)) < 0 ||
	    section_read(&auth, err, SECTION_TEXT("scheme", .choices = JS_CHOICES("bearer", "header")),
		SECTION_TEXT("header")) < 0 ||
	    section_read(&derive, err, SECTION_TEXT("sandbox_base_url"), SECTION_TEXT("sandbox_domain")) < 0)
		return -1;
	if (base_url != NULL && !has_prefix(base_url, "https://") && !has_prefix(base_url, "http://"))
		return section_fault(section, "base_url", err, "must be an http or https URL");
	return 0;
}
