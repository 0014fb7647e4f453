#include "cli/contract/rig.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli/install/receipt.h"
#include "cli/install/store.h"
#include "cli/launch.h"
#include "cli/output.h"
#include "cli/settings/settings.h"
#include "engine/home.h"
#include "engine/manifest/toml.h"
#include "epp/base64.h"
#include "epp/tree.h"

#define HEADER_START "X-Abx-Connection: "
#define STRAGGLERS_WAIT_MS 2000
#define STRAGGLERS_POLL_US 5000

struct rig rig;

/* A bare word is an id, unless no provider has it and a folder does. */
static int
find_root(const char *target, bool *ret_builtin, struct abx_error *err)
{
	if (!catalog_has(target) && (!manifest_id_valid(target) || access(target, F_OK) == 0)) {
		if ((rig.root = realpath(target, NULL)) != NULL)
			return 0;
		return error_errno(err, ABX_NO_PROVIDER, "cannot test %s", target);
	}

	auto_plugin struct plugin *plugin = catalog_get(target, err);
	if (plugin == NULL || plugin_verify(plugin, err) < 0)
		return -1;
	rig.root = xstrdup(plugin->root);
	*ret_builtin = plugin->receipt == NULL;
	return 0;
}

static json_object *
read_tree(void)
{
	auto_free char *path = xformat("%s/" MANIFEST_NAME, rig.root);
	char fault[256];
	size_t len;
	auto_free char *text = read_file_at(AT_FDCWD, path, MIB, &len);

	return text != NULL ? toml_parse(text, len, fault, sizeof(fault)) : NULL;
}

/* Of the user's home, only the settings come along. */
static int
move_home(struct abx_error *err)
{
	auto_free char *home = xformat("%s/abx-test-XXXXXX", is_set(getenv("TMPDIR")) ? getenv("TMPDIR") : "/tmp");

	if (mkdtemp(home) == NULL)
		return error_errno(err, ABX_INTERNAL, "cannot make the folder %s", home);
	rig.home = xcheck(realpath(home, NULL));
	for (const char *const *name = JS_CHOICES(SETTINGS_CONFIG, SETTINGS_SECRETS); *name != NULL; name++) {
		auto_free char *theirs = home_path("%s", *name);
		auto_free char *ours = xformat("%s/%s", rig.home, *name);

		if (access(theirs, F_OK) == 0 && symlink(theirs, ours) < 0)
			return error_errno(err, ABX_INTERNAL, "cannot make the link %s", ours);
	}
	setenv("ABX_HOME", rig.home, 1);
	return home_init(err);
}

static int
link_provider(struct abx_error *err)
{
	auto_json json_object *source = js_object(JS_STR("type", "link"), JS_STR("path", rig.root));
	auto_json json_object *receipt = receipt_new(rig.manifest, rig.root, source, err);
	auto_stage struct stage stage = STAGE_NONE;

	if (receipt == NULL || stage_open(&stage, err) < 0 || receipt_write(receipt, stage.tree, err) < 0)
		return -1;
	return store_install(&stage, rig.manifest->id, false, NULL, err);
}

static int
read_settings(struct abx_error *err)
{
	const char *encoded = rig.connection.header + strlen(HEADER_START);
	auto_buf struct buf text = { 0 };

	base64url_parse(&text, encoded, strlen(encoded));
	if ((rig.settings = js_parse(buf_text(&text), text.len, err)) == NULL)
		return -1;
	if (js_has(rig.settings, "api_key"))
		js_append(rig.secrets, js_ref(js_get(rig.settings, "api_key")));
	js_foreach_member (option, js_get(rig.settings, "provider_options"))
		if (manifest_field(rig.manifest, option.key)->secret)
			js_append(rig.secrets, js_ref(option.value));
	return 0;
}

/* A provider's helpers may outlive it by a moment, to tidy up in the home. */
static void
adopt_stragglers(void)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	signal(SIGCHLD, SIG_IGN);
}

static void
await_stragglers(void)
{
	int64_t deadline = monotonic_ms() + STRAGGLERS_WAIT_MS;

	while (waitpid(-1, NULL, WNOHANG) >= 0 && monotonic_ms() < deadline)
		usleep(STRAGGLERS_POLL_US);
}

int
rig_open(const char *target, json_object *options, struct abx_error *err)
{
	bool builtin = false;

	rig.secrets = js_array();
	if (find_root(target, &builtin, err) < 0)
		return -1;
	rig.tree = read_tree();
	if ((rig.manifest = manifest_load(rig.root, &rig.refusal)) == NULL) {
		*err = rig.refusal;
		return rig.tree != NULL ? 0 : -1;
	}
	if (move_home(err) < 0 || (!builtin && link_provider(err) < 0) ||
	    connection_open_provider(&rig.connection, rig.manifest->id, options, err) < 0)
		return -1;
	adopt_stragglers();
	rig.capabilities = connection_capabilities(&rig.connection);
	return read_settings(err);
}

void
rig_close(bool keep_home)
{
	if (rig.settings != NULL)
		rig_stop_engine();
	await_stragglers();
	if (rig.home != NULL && !keep_home && tree_remove(AT_FDCWD, rig.home) < 0)
		output_notice("cannot remove %s: %s", rig.home, strerror(errno));
	connection_release(&rig.connection);
	manifest_free(rig.manifest);
	js_release(&rig.tree);
	js_release(&rig.settings);
	js_release(&rig.secrets);
	free(rig.root);
	free(rig.home);
}

bool
rig_has(uint64_t capabilities)
{
	return (rig.capabilities & capabilities) == capabilities;
}

char *
rig_header(json_object *settings)
{
	struct buf header = { 0 };
	size_t len;
	const char *text = js_print(settings, &len);

	buf_add_text(&header, HEADER_START);
	base64url_add(&header, text, len);
	return buf_take(&header);
}

pid_t
rig_engine(void)
{
	struct engine_record record;
	auto_json json_object *health = discovery_find(&record);

	return health != NULL ? record.pid : 0;
}

void
rig_stop_engine(void)
{
	pid_t engine = rig_engine();

	/* Nothing else knows this home, so the engine is our child. */
	if (engine > 0 && kill(engine, SIGTERM) == 0)
		TEMP_FAILURE_RETRY(waitpid(engine, NULL, 0));
	launch_forget();
}

json_object *
rig_new_log(void)
{
	static off_t seen;
	auto_free char *path = home_path("engine.log");
	auto_fd int fd = rig.settings != NULL ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	json_object *found = js_array();
	struct lines lines = { 0 };
	size_t len;

	/* A shorter log is a new one. */
	if (lseek(fd, 0, SEEK_END) < seen)
		seen = 0;
	lseek(fd, seen, SEEK_SET);
	while (buf_read(&lines.pending, fd, 64 * KIB) > 0)
		for (const char *line; (line = lines_next(&lines, &len)) != NULL; seen += (off_t)len + 1)
			js_append(found, js_string_len(line, len));
	buf_release(&lines.pending);
	return found;
}
