#include "cli/pull.h"

#include <fcntl.h>

#include "cli/program.h"
#include "engine/home.h"
#include "epp/js.h"
#include "epp/tree.h"

int
pull_image(const char *image, bool insecure, struct abx_error *err)
{
	bool has_transport = false;
	auto_free char *scratch = home_path("pull-XXXXXX");
	auto_program struct program skopeo = { 0 };

	for (const char *const *prefix = JS_CHOICES(
		 "docker://", "docker-daemon:", "docker-archive:", "containers-storage:", "oci:", "oci-archive:");
	     *prefix != NULL; prefix++)
		has_transport |= has_prefix(image, *prefix);
	if (mkdtemp(scratch) == NULL)
		return error_file(err, "cannot make %s", scratch);

	auto_free char *file = xformat("%s/image.tar", scratch);
	pipecmd *command = pipecmd_new_args("skopeo", "copy", "--quiet", NULL);
	if (insecure)
		pipecmd_arg(command, "--src-tls-verify=false");
	pipecmd_argf(command, "%s%s", has_transport ? "" : "docker://", image);
	pipecmd_argf(command, "docker-archive:%s", file);

	int fd = program_run(&skopeo, command, err) == 0 ? open(file, O_RDONLY | O_CLOEXEC) : -1;
	tree_remove(AT_FDCWD, scratch);
	if (fd >= 0)
		return fd;
	error_set(err, ABX_NO_TEMPLATE, "%s is no file or folder, and skopeo cannot pull it: %s", image,
	    buf_text(&skopeo.complaint));
	return error_suggest(err,
	    "Check the name. Pulling needs skopeo (sudo apt-get install skopeo), and `skopeo login` for a private "
	    "image.");
}
