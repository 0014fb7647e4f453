#include "plugins/hetzner/shell.h"

#include "plugins/hetzner/api.h"
#include "plugins/hetzner/folder.h"
#include "plugins/ssh/login.h"
#include "plugins/ssh/programs.h"

/* Constant once configured. */
static char *programs_folder, *local_config;

int
shell_configure(json_object *config, const char *data_dir, struct abx_error *err)
{
	auto_json json_object *kept = js_object(JS_STR("version", PACKAGE_VERSION));

	for (const char *const *key = JS_CHOICES("programs", "network", "allow", "max_processes"); *key != NULL; key++)
		js_set(kept, JS_OPTIONAL(JS_REF(*key, js_get(config, *key))));
	local_config = xstrdup(js_print(kept, NULL));
	folder_configure(data_dir);
	return login_read_path(config, "programs", &programs_folder, err) < 0 ? -1
									      : tether_configure(kept, data_dir, err);
}

static int
suggest_looking(const struct destination *to, struct abx_error *err)
{
	if (err->code == ABX_CONNECTION || err->code == ABX_AUTHENTICATION)
		error_suggest(
		    err, "Look at the server %s in Hetzner's console, and check the option \"ssh_sources\".", to->host);
	return -1;
}

int
shell_open(const char *id, struct stream *stream, struct abx_error *err)
{
	auto_free char *name = xformat(API_NAME_PREFIX "%s", id), *folder = folder_path(id);
	struct login login = { { name, FOLDER_SSH_CONFIG, folder }, programs_folder, ".abx/remote",
		.folder_is_own = true, .config = local_config };

	if (!folder_has_login(id))
		return folder_not_found(id, err);
	return login_open(&login, stream, err) < 0 ? suggest_looking(&login.to, err) : 0;
}

int
shell_run(const char *id, const char *command, int cancel_fd, struct abx_error *err)
{
	auto_free char *name = xformat(API_NAME_PREFIX "%s", id), *folder = folder_path(id);
	struct destination to = { name, FOLDER_SSH_CONFIG, folder };

	return openssh_run(&to, command, cancel_fd, err) < 0 ? suggest_looking(&to, err) : 0;
}

int
shell_check_architecture(const char *architecture, const char *what, struct abx_error *err)
{
	auto_programs struct programs programs = { 0 };

	if (programs_load(&programs, programs_folder, err) < 0)
		return -1;
	return programs_check(&programs, streq(architecture, "arm") ? "aarch64" : "x86_64", what, err);
}
