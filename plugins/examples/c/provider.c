/* libepp does the protocol and the threads, and answers the plain methods (exec.run, files.read, ...) with these. */
#include "sandbox.h"

const char *watchdog = "watchdog.sh";

int
main(int argc, char **argv)
{
	static const struct epp_method methods[] = {
		{ "sandbox.create", .run = sandbox_create },
		{ "sandbox.get", .run = sandbox_get },
		{ "sandbox.list", .run = sandbox_list },
		{ "sandbox.kill", .run = sandbox_kill },
		{ "sandbox.set_timeout", .run = sandbox_set_timeout },
		{ "exec.pipe", .run = command_run },
		{ "files.download", .run = files_download },
		{ "files.upload", .run = files_upload },
		{ "files.stat", .run = files_stat },
		{ "files.list", .run = files_list },
		{ "files.mkdir", .run = files_mkdir },
		{ "files.move", .run = files_move },
		{ "files.remove", .run = files_remove },
		{ 0 },
	};

	if (argc > 1)
		watchdog = argv[1];
	epp_serve(&(struct epp_provider){ .name = "example", .version = "0.1.0", .methods = methods });
}
