#include "plugins/local/overlay.h"

#include <fcntl.h>
#include <sys/mount.h>

#include "plugins/local/store.h"

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

int
overlay_open(struct overlay *overlay, const struct spec *spec, struct abx_error *err)
{
	const char *layers[] = { spec->delta, spec->image };

	overlay->count = 0;
	for (size_t i = 0; i < countof(layers); i++) {
		if (layers[i] == NULL)
			continue;

		auto_free char *layer = store_path(spec->data_dir, layers[i]);
		auto_free char *root = xformat("%s/" STORE_ROOT, layer);
		if ((overlay->lowers[overlay->count++] = open(root, FOLDER_FLAGS)) < 0)
			return error_errno(err, ABX_CREATION, "cannot open %s", root);
	}
	if (overlay->count > 0 && (overlay->work = open("../" OVERLAY_WORK, FOLDER_FLAGS)) < 0)
		return error_errno(err, ABX_CREATION, "cannot open the sandbox's work folder");
	return 0;
}

/* The options show in the sandbox, so they name descriptors rather than the host's paths. */
int
overlay_mount(const struct overlay *overlay, struct abx_error *err)
{
	auto_fd int context = fsopen("overlay", FSOPEN_CLOEXEC);
	auto_free char *work = xformat("/proc/self/fd/%d", overlay->work);
	auto_buf struct buf lowers = { 0 };
	int mount = -1;

	for (size_t i = 0; i < overlay->count; i++)
		buf_printf(&lowers, "%s/proc/self/fd/%d", i > 0 ? ":" : "", overlay->lowers[i]);
	/* Without "volatile", the end of a sandbox would wait for the whole file system to be written out. */
	if (context >= 0 && fsconfig(context, FSCONFIG_SET_STRING, "lowerdir", buf_text(&lowers), 0) == 0 &&
	    fsconfig(context, FSCONFIG_SET_STRING, "upperdir", ".", 0) == 0 &&
	    fsconfig(context, FSCONFIG_SET_STRING, "workdir", work, 0) == 0 &&
	    fsconfig(context, FSCONFIG_SET_FLAG, "userxattr", NULL, 0) == 0 &&
	    fsconfig(context, FSCONFIG_SET_FLAG, "volatile", NULL, 0) == 0 &&
	    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		mount = fsmount(context, FSMOUNT_CLOEXEC, 0);
	if (mount >= 0)
		return mount;
	error_errno(err, ABX_CREATION, "cannot mount an overlay for the template or checkpoint");
	return error_suggest(err,
	    "The kernel needs overlayfs, and the option \"storage\" a folder on ext4, XFS or Btrfs. In a container, "
	    "that means a volume.");
}
