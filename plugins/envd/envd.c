#include "plugins/envd/envd.h"

#include "plugins/envd/code.h"
#include "plugins/envd/command.h"
#include "plugins/envd/files.h"
#include "plugins/envd/processes.h"
#include "plugins/envd/transfer.h"

int
envd_serve(const struct envd *envd, struct epp_call *call, struct abx_error *err)
{
	static const struct {
		const char *name;
		envd_method_fn *run;
	} methods[] = {
		{ "exec.pipe", command_run },
		{ "pty.pipe", command_run_terminal },
		{ "pty.resize", processes_resize },
		{ "pty.close", processes_hang_up },
		{ "process.list", processes_list },
		{ "process.signal", processes_signal },
		{ "process.kill", processes_signal },
		{ "process.feed", processes_feed },
		{ "files.download", transfer_download },
		{ "files.upload", transfer_upload },
		{ "files.pack", transfer_pack },
		{ "files.unpack", transfer_unpack },
		{ "files.walk", files_walk },
		{ "files.stat", files_stat },
		{ "files.mkdir", files_mkdir },
		{ "files.move", files_move },
		{ "files.remove", files_remove },
		{ "files.watch", files_watch },
	};

	if (has_prefix(call->method, "code.") && envd->code_url == NULL)
		return error_set(err, ABX_UNSUPPORTED, "this sandbox has no code interpreter");
	if (has_prefix(call->method, "code."))
		return interpreter_serve(&code_driver, envd, call, err);
	for (size_t i = 0; i < countof(methods); i++)
		if (streq(methods[i].name, call->method))
			return methods[i].run(envd, call, err);
	return error_set(err, ABX_UNSUPPORTED, "envd has nothing for %s", call->method);
}
