#include "plugins/cloud/shell.h"

#include "epp/text.h"
#include "plugins/cloud/shell_commands.h"
#include "plugins/cloud/shell_files.h"

void
shell_add_words(struct strv *argv, const char *const *words)
{
	for (; *words != NULL; words++)
		strv_push(argv, xstrdup(*words));
}

char *
shell_line(const struct shell_job *job)
{
	struct buf line = { 0 };

	buf_add_text(&line, "/usr/bin/env --");
	js_foreach_member (variable, job->env) {
		auto_free char *setting = xformat("%s=%s", variable.key, js_as_string(variable.value));

		text_add_shell_word(&line, setting);
	}
	for (const char *const *word = job->argv; *word != NULL; word++)
		text_add_shell_word(&line, *word);
	return buf_take(&line);
}

int
shell_serve(const struct shell *shell, struct epp_call *call, struct abx_error *err)
{
	static const struct {
		const char *name;
		shell_method_fn *run;
	} methods[] = {
		{ "exec.pipe", shell_commands_run },
		{ "process.list", shell_commands_list },
		{ "process.signal", shell_commands_signal },
		{ "process.kill", shell_commands_signal },
		{ "process.feed", shell_commands_feed },
		{ "files.download", shell_files_download },
		{ "files.upload", shell_files_upload },
		{ "files.pack", shell_files_pack },
		{ "files.unpack", shell_files_unpack },
		{ "files.walk", shell_files_walk },
		{ "files.stat", shell_files_stat },
		{ "files.mkdir", shell_files_mkdir },
		{ "files.move", shell_files_move },
		{ "files.remove", shell_files_remove },
	};

	for (size_t i = 0; i < countof(methods); i++)
		if (streq(methods[i].name, call->method))
			return methods[i].run(shell, call, err);
	return error_set(err, ABX_UNSUPPORTED, "a shell has nothing for %s", call->method);
}

bool
shell_reached(const struct abx_error *err)
{
	return err->code == ABX_NO_FILE || err->code == ABX_BAD_PATH || err->code == ABX_PERMISSION ||
	    err->code == ABX_FILE || err->code == ABX_PROCESS || err->code == ABX_COMMAND_TIMEOUT;
}
