#include "plugins/docker/volume.h"

#include <archive.h>
#include <archive_entry.h>
#include <pthread.h>

#include "plugins/docker/errand.h"
#include "plugins/docker/state.h"
#include "plugins/guest/binary.h"

#define TAR_OVERHEAD (16 * KIB)

static struct guest_binary guest;
static char *name;
static pthread_mutex_t fill_lock = PTHREAD_MUTEX_INITIALIZER;

int
volume_configure(json_object *config, struct abx_error *err)
{
	const char *path = NULL;

	if (js_read(config, err, JS_FIELD("guest", &path)) < 0)
		return error_recode(err, ABX_CONFIG, "bad option");
	if (guest_binary_load(path, &guest, err) < 0)
		return -1;
	name = xformat(VOLUME_NAME_PREFIX "%s", guest.digest);
	return 0;
}

const char *
volume_name(void)
{
	return name;
}

int
volume_check_architecture(const char *arch, const char *what, struct abx_error *err)
{
	return guest_binary_check(&guest, arch, what, err);
}

json_object *
volume_mounts(const char *folder, bool read_only)
{
	json_object *mounts = js_array();

	js_append(mounts,
	    js_object(JS_STR("Type", "volume"), JS_STR("Source", name), JS_STR("Target", folder),
		JS_BOOL("ReadOnly", read_only),
		JS_OWN("VolumeOptions",
		    js_object(
			JS_BOOL("NoCopy", true), JS_OWN("Labels", js_object(JS_STR(LABEL_OWNER, state_owner())))))));
	return mounts;
}

/* The name that containers run is a symlink that comes last, so it never leads to half a file. */
static void
pack_guest(struct buf *tar)
{
	struct archive *writer = xcheck(archive_write_new());
	struct archive_entry *entry = xcheck(archive_entry_new());
	char file[STATE_ID_LENGTH + 1];

	random_name(file, sizeof(file));
	archive_write_set_format_ustar(writer);
	archive_write_open_memory(
	    writer, buf_reserve(tar, guest.len + TAR_OVERHEAD), guest.len + TAR_OVERHEAD, &tar->len);
	archive_entry_set_pathname(entry, file);
	archive_entry_set_mode(entry, AE_IFREG | 0555);
	archive_entry_set_size(entry, (int64_t)guest.len);
	archive_write_header(writer, entry);
	archive_write_data(writer, guest.bytes, guest.len);

	archive_entry_set_pathname(entry, VOLUME_PROGRAM);
	archive_entry_set_mode(entry, AE_IFLNK | 0777);
	archive_entry_set_size(entry, 0);
	archive_entry_set_symlink(entry, file);
	archive_write_header(writer, entry);
	archive_entry_free(entry);
	archive_write_free(writer);
}

/* The API writes to a volume only through a container.  This one never starts. */
static int
copy_in(const char *image, struct abx_error *err)
{
	auto_json json_object *host = js_object(JS_STR("NetworkMode", "none"));
	auto_errand struct errand errand = { .writes_volume = true };
	auto_buf struct buf tar = { 0 };

	if (errand_create(&errand, image, JS_CHOICES("copy"), host, err) < 0)
		return -1;
	pack_guest(&tar);
	return daemon_send((struct cloud_request){ "PUT", "/containers/{}/archive", CLOUD_ARGS(errand.id),
			       CLOUD_PAIRS(CLOUD_PAIR("path", errand.folder)), .bytes = { tar.data, tar.len },
			       .content_type = "application/x-tar" },
	    err);
}

int
volume_fill(const char *container, const char *image, struct epp_call *call, struct abx_error *err)
{
	pthread_mutex_lock(&fill_lock);
	int status = daemon_send((struct cloud_request){ "HEAD", "/containers/{}/archive", CLOUD_ARGS(container),
				     CLOUD_PAIRS(CLOUD_PAIR("path", VOLUME_GUEST)), .call = call },
	    err);
	if (status < 0 && err->code == ABX_NO_RESOURCE)
		status = copy_in(image, err);
	pthread_mutex_unlock(&fill_lock);
	return status < 0 ? error_wrap(err, "cannot copy the guest to the daemon") : 0;
}
