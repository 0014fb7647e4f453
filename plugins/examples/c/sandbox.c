/* The working directory is the provider's data folder.  State lives there, since this process may be restarted. */
#include "sandbox.h"

#include <epp/tree.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

int
run_helper(const char *const *argv, int input)
{
	posix_spawn_file_actions_t actions;
	int status = -1;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	if (input >= 0)
		posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
	if (posix_spawnp(&pid, argv[0], &actions, NULL, (char **)argv, environ) == 0)
		waitpid(pid, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	return status == 0 ? 0 : -1;
}

void
kill_marked(const char *mark)
{
	auto_strv struct strv names = { 0 };

	strv_list_folder(&names, AT_FDCWD, "/proc");
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *path = xformat("/proc/%s/environ", names.items[i]);
		pid_t pid = (pid_t)strtol(names.items[i], NULL, 10);
		size_t len;
		auto_free char *environment = pid > 0 ? read_file_at(AT_FDCWD, path, 16 * MIB, &len) : NULL;

		if (environment != NULL && memmem(environment, len, mark, strlen(mark) + 1) != NULL)
			kill(pid, SIGKILL);
	}
}

static bool
is_id(const char *id)
{
	return is_set(id) && id[strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789")] == '\0';
}

static const char *
id_of(json_object *object)
{
	return js_as_text(js_get(object, "sandbox_id"));
}

static json_object *
load(const char *id, struct abx_error *err)
{
	auto_free char *path = xformat("sandboxes/%s/record.json", id);
	auto_json json_object *record = is_id(id) ? js_load(AT_FDCWD, path, 16 * MIB, err) : NULL;
	int64_t end_ms;

	if (record != NULL && iso_time_parse(js_as_text(js_get(record, "expires_at")), &end_ms) && end_ms > wall_ms())
		return take(&record);
	error_set(err, ABX_NO_SANDBOX, "the sandbox %s %s", id, record != NULL ? "expired" : "does not exist");
	return NULL;
}

json_object *
sandbox_load(struct epp_call *call, struct abx_error *err)
{
	return load(id_of(call->params), err);
}

char *
sandbox_locate(struct epp_call *call, const char *key, struct abx_error *err)
{
	auto_json json_object *record = sandbox_load(call, err);
	const char *path = "";

	if (record == NULL || js_read(call->params, err, JS_FIELD(key, &path)) < 0)
		return NULL;

	auto_free char *bracketed = xformat("/%s/", path);
	if (strstr(bracketed, "/../") == NULL)
		return xformat("sandboxes/%s/root/%s", id_of(record), path);
	error_set(err, ABX_BAD_VALUE, "\"%s\" must not hold ..", key);
	return NULL;
}

/* Store call->result, with the call's timeout. */
static int
save(struct epp_call *call, struct abx_error *err)
{
	auto_free char *folder = xformat("sandboxes/%s", id_of(call->result));
	auto_fd int dir = open(folder, O_PATH | O_CLOEXEC);
	int64_t timeout;

	if (js_read(call->params, err,
		JS_FIELD("timeout", &timeout, .required = true, .min = 1, .max = EPP_LIFETIME_MAX_S)) < 0)
		return -1;
	js_set(call->result, JS_STR("expires_at", iso_time_format(wall_ms() + timeout * 1000).text));
	if (dir < 0 || draft_write(dir, "record.json", 0600, js_print(call->result, NULL)) < 0 ||
	    draft_write(dir, "expires_at", 0600, js_as_text(js_get(call->result, "expires_at"))) < 0)
		return error_errno(err, ABX_PROVIDER, "cannot write the sandbox's record");
	return 0;
}

int
sandbox_create(struct epp_call *call, struct abx_error *err)
{
	char random[9];

	for (const char *const *limit = JS_CHOICES("cpu", "memory", "disk", "gpu"); *limit != NULL; limit++)
		if (js_get(call->params, *limit) != NULL)
			return error_set(err, ABX_UNSUPPORTED, "this provider cannot honour \"%s\"", *limit);
	if (!streq(js_as_text(js_get(call->params, "template")), "base"))
		return error_set(err, ABX_NO_TEMPLATE, "the only template is \"base\"");

	random_name(random, sizeof(random));
	auto_free char *id = xformat("%" PRIx64 "%s", wall_ms(), random); /* so that ids sort by age */
	auto_free char *root = xformat("sandboxes/%s/root", id);
	if (tree_make(AT_FDCWD, root, 0755) < 0)
		return error_errno(err, ABX_CREATION, "cannot make %s", root);
	call->result = js_object(JS_STR("sandbox_id", id), JS_STR("template", "base"),
	    JS_REF("metadata", js_get(call->params, "metadata")), JS_REF("envs", js_get(call->params, "envs")),
	    JS_STR("created_at", iso_time_format(wall_ms()).text));
	if (save(call, err) < 0)
		return -1;
	return run_helper(JS_CHOICES("sh", watchdog, id), -1) < 0
	    ? error_set(err, ABX_CREATION, "cannot run %s", watchdog)
	    : 0;
}

int
sandbox_get(struct epp_call *call, struct abx_error *err)
{
	return (call->result = sandbox_load(call, err)) != NULL ? 0 : -1;
}

int
sandbox_set_timeout(struct epp_call *call, struct abx_error *err)
{
	return sandbox_get(call, err) < 0 ? -1 : save(call, err);
}

int
sandbox_list(struct epp_call *call, struct abx_error *err)
{
	auto_strv struct strv ids = { 0 };
	json_object *records = js_array(), *record;

	call->result = js_object(JS_OWN("sandboxes", records));
	if (strv_list_folder(&ids, AT_FDCWD, "sandboxes") < 0 && errno != ENOENT)
		return error_errno(err, ABX_PROVIDER, "cannot list the sandboxes");
	for (size_t i = 0; i < ids.count; i++)
		if ((record = load(ids.items[i], err)) != NULL)
			js_append(records, record);
	return 0;
}

int
sandbox_kill(struct epp_call *call, struct abx_error *err)
{
	const char *id = id_of(call->params);
	auto_free char *mark = xformat("EXAMPLE_SANDBOX=%s", id);
	auto_free char *folder = xformat("sandboxes/%s", id);

	if (!is_id(id))
		return 0;
	kill_marked(mark);
	return tree_remove(AT_FDCWD, folder) < 0 && errno != ENOENT
	    ? error_errno(err, ABX_PROVIDER, "cannot remove the sandbox")
	    : 0;
}
