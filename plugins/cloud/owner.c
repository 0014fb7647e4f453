#include "plugins/cloud/owner.h"

#include <fcntl.h>
#include <sys/file.h>

#include "epp/tree.h"

#define OWNER_LENGTH 20

static char *
read_or_make(int dir)
{
	char *name = flock(dir, LOCK_EX) < 0 ? NULL : read_file_at(dir, "owner", KIB, NULL);
	char fresh[OWNER_LENGTH + 1];

	if (name != NULL || errno != ENOENT)
		return name;
	random_name(fresh, sizeof(fresh));
	return draft_write(dir, "owner", 0600, fresh) < 0 ? NULL : xstrdup(fresh);
}

char *
cloud_owner(const char *data_dir, struct abx_error *err)
{
	auto_fd int dir = open(data_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	auto_free char *name = dir < 0 ? NULL : read_or_make(dir);

	if (name == NULL) {
		error_errno(err, ABX_PROVIDER, "cannot use %s", data_dir);
		return NULL;
	}
	name[strcspn(name, "\r\n")] = '\0';
	if (strlen(name) == OWNER_LENGTH && strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789") == OWNER_LENGTH)
		return take(&name);
	error_set(err, ABX_PROVIDER, "%s/owner is damaged", data_dir);
	return NULL;
}
