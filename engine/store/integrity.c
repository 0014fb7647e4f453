/*
 * Once a tree has been hashed and found right, verified/ID in the abx home holds a seal: a digest of what stat says
 * of each file.  Nobody can set a file's change time, so while the seal is the same, so is the tree.
 */
#include "engine/store/integrity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "engine/home.h"
#include "engine/store/digest.h"
#include "epp/tree.h"

#define SEAL_VERSION "1"

/* A second change within one tick of the file system's clock would not move the time. */
#define TICK_MS 20
#define COARSE_TICK_MS 2000

struct seal {
	struct digest digest;
	bool settled; /* any later change will alter it */
};

static int
seal_tree(const char *root, const char *tree_sha256, struct seal *seal, struct abx_error *err)
{
	auto_strv struct strv paths = { 0 };
	auto_buf struct buf facts = { 0 };
	int64_t now_ms = wall_ms();

	if (digest_list_tree(root, &paths, err) < 0)
		return error_wrap(err, "%s", root);
	seal->settled = true;
	buf_printf(&facts, SEAL_VERSION " %s\n", tree_sha256);
	for (size_t i = 0; i < paths.count; i++) {
		auto_free char *path = xformat("%s/%s", root, paths.items[i]);
		struct stat st;

		if (lstat(path, &st) < 0)
			return error_errno(err, ABX_INTEGRITY, "cannot read %s", path);
		buf_printf(&facts, "%s//%ju %ju %o %jd %jd.%ld\n", paths.items[i], (uintmax_t)st.st_dev,
		    (uintmax_t)st.st_ino, st.st_mode, (intmax_t)st.st_size, (intmax_t)st.st_ctim.tv_sec,
		    st.st_ctim.tv_nsec);

		int64_t changed_ms = (int64_t)st.st_ctim.tv_sec * 1000 + st.st_ctim.tv_nsec / 1000000;
		if (now_ms - changed_ms <= (st.st_ctim.tv_nsec == 0 ? COARSE_TICK_MS : TICK_MS))
			seal->settled = false;
	}
	seal->digest = digest_text(buf_text(&facts));
	return 0;
}

int
integrity_check(const char *id, const char *root, const char *tree_sha256, struct abx_error *err)
{
	auto_free char *folder = home_path("verified"), *path = home_path("verified/%s", id);
	auto_free char *known = read_file_at(AT_FDCWD, path, KIB, NULL);
	struct digest digest;
	struct seal seal = { 0 };

	if (seal_tree(root, tree_sha256, &seal, err) < 0)
		return -1;
	if (known != NULL && streq(known, seal.digest.hex))
		return 0;
	if (digest_tree(root, &digest, err) < 0)
		return -1;
	if (!streq(digest.hex, tree_sha256))
		return error_set(err, ABX_INTEGRITY, "the files in %s have changed since they were installed", root);

	/* A seal that is missing or torn costs only time. */
	if (seal.settled && tree_make(AT_FDCWD, folder, 0700) == 0)
		write_file_at(AT_FDCWD, path, O_CREAT | O_TRUNC, 0600, seal.digest.hex);
	return 0;
}

void
integrity_forget(const char *id)
{
	auto_free char *path = home_path("verified/%s", id);

	unlink(path);
}
