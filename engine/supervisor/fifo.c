#include "engine/supervisor/fifo.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "engine/home.h"
#include "epp/tree.h"

#define FOLDER_PREFIX "/abx-pipes-"

static char *folder;
static int folder_fd = -1;
static uint64_t serial;
static struct fifo spares[2];
static size_t spare_count;

/* The home's symlink to the folder is how the next engine finds it. */
static char *
pointer_path(void)
{
	return home_path("engine.pipes");
}

void
fifo_remove_folder(void)
{
	auto_free char *pointer = pointer_path();
	auto_free char *target = realpath(pointer, NULL);
	struct stat st;

	while (spare_count > 0)
		fifo_close(&spares[--spare_count]);
	if (target != NULL && has_prefix(strrchr(target, '/'), FOLDER_PREFIX) && lstat(target, &st) == 0 &&
	    st.st_uid == geteuid())
		tree_remove(AT_FDCWD, target);
	unlink(pointer);
	free_at(&folder);
	close_at(&folder_fd);
}

static int
make_folder(void)
{
	auto_free char *pointer = pointer_path();
	auto_free char *home = home_path(".");
	const char *places[] = { "/dev/shm", home };

	fifo_remove_folder();
	for (size_t i = 0; i < countof(places); i++) {
		auto_free char *path = xformat("%s" FOLDER_PREFIX "XXXXXX", places[i]);

		if (mkdtemp(path) != NULL) {
			folder = take(&path);
			folder_fd = open(folder, O_PATH | O_CLOEXEC);
			return folder_fd < 0 ? -1 : symlink(folder, pointer);
		}
	}
	return -1;
}

static bool
take_spare(struct fifo *fifo)
{
	struct stat st;

	while (spare_count > 0) {
		*fifo = spares[--spare_count];
		if (fstat(fifo->fd, &st) == 0 && st.st_nlink > 0)
			return true;
		fifo_close(fifo);
	}
	return false;
}

int
fifo_make(struct fifo *fifo, struct abx_error *err)
{
	if (take_spare(fifo))
		return 0;

	auto_free char *name = xformat("%" PRIu64, ++serial);
	/* The folder is made on first use, and again if it vanishes, as logind has it do at log-out. */
	if (mkfifoat(folder_fd, name, 0600) < 0 &&
	    ((errno != EBADF && errno != ENOENT) || make_folder() < 0 || mkfifoat(folder_fd, name, 0600) < 0))
		return error_errno(err, ABX_INTERNAL, "cannot make a pipe");
	fifo->path = xformat("%s/%s", folder, name);
	fifo->fd = openat(folder_fd, name, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	return fifo->fd < 0 ? error_errno(err, ABX_INTERNAL, "cannot open a pipe") : 0;
}

void
fifo_close(struct fifo *fifo)
{
	if (fifo->path != NULL)
		unlinkat(folder_fd, strrchr(fifo->path, '/') + 1, 0);
	free_at(&fifo->path);
	close_at(&fifo->fd);
}

void
fifo_recycle(struct fifo *fifo)
{
	if (spare_count < countof(spares))
		spares[spare_count++] = (struct fifo){ take_fd(&fifo->fd), take(&fifo->path) };
}
