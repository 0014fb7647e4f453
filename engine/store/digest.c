#include "engine/store/digest.h"

#include <fcntl.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <sys/stat.h>

#include "epp/js.h"

static struct digest
finish(struct sha256_ctx *hash)
{
	uint8_t raw[SHA256_DIGEST_SIZE];
	struct digest digest = { 0 };

	sha256_digest(hash, sizeof(raw), raw);
	base16_encode_update(digest.hex, sizeof(raw), raw);
	return digest;
}

static int
list_folder(const char *root, const char *prefix, struct strv *paths, struct abx_error *err)
{
	auto_free char *folder = xformat("%s/%s", root, prefix);
	auto_strv struct strv names = { 0 };

	if (strv_list_folder(&names, AT_FDCWD, folder) < 0)
		return error_errno(err, ABX_INTEGRITY, "cannot read %s", folder);
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *path = xformat("%s%s", folder, names.items[i]);
		struct stat st;

		if (!is_set(prefix) && list_index(JS_CHOICES(".git", "data", RECEIPT_NAME), names.items[i]) >= 0)
			continue;
		if (lstat(path, &st) < 0)
			return error_errno(err, ABX_INTEGRITY, "cannot read %s", path);
		if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
			return error_set(
			    err, ABX_INTEGRITY, "%s%s is a symlink or a special file", prefix, names.items[i]);

		auto_free char *relative = xformat("%s%s%s", prefix, names.items[i], S_ISDIR(st.st_mode) ? "/" : "");
		if (S_ISREG(st.st_mode))
			strv_push(paths, take(&relative));
		else if (list_folder(root, relative, paths, err) < 0)
			return -1;
	}
	return 0;
}

int
digest_list_tree(const char *root, struct strv *paths, struct abx_error *err)
{
	if (list_folder(root, "", paths, err) < 0)
		return -1;
	strv_sort(paths);
	return 0;
}

struct digest
digest_text(const char *text)
{
	struct sha256_ctx hash;

	sha256_init(&hash);
	sha256_update(&hash, strlen(text), (const uint8_t *)text);
	return finish(&hash);
}

int
digest_file(const char *path, struct digest *ret_digest, struct abx_error *err)
{
	auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct sha256_ctx hash;
	uint8_t block[64 * KIB];
	ssize_t len = -1;

	sha256_init(&hash);
	while (fd >= 0 && (len = read(fd, block, sizeof(block))) > 0)
		sha256_update(&hash, len, block);
	if (len < 0)
		return error_errno(err, ABX_INTEGRITY, "cannot read %s", path);
	*ret_digest = finish(&hash);
	return 0;
}

int
digest_tree(const char *root, struct digest *ret_digest, struct abx_error *err)
{
	auto_strv struct strv paths = { 0 };
	struct sha256_ctx hash;

	if (digest_list_tree(root, &paths, err) < 0)
		return -1;
	sha256_init(&hash);
	for (size_t i = 0; i < paths.count; i++) {
		auto_free char *path = xformat("%s/%s", root, paths.items[i]);
		auto_buf struct buf row = { 0 };
		struct digest content;
		struct stat st;

		if (digest_file(path, &content, err) < 0)
			return -1;

		bool executable = stat(path, &st) == 0 && (st.st_mode & S_IXUSR);
		buf_printf(&row, "%s%c%c%c%s\n", paths.items[i], '\0', executable ? 'x' : '-', '\0', content.hex);
		sha256_update(&hash, row.len, (const uint8_t *)row.data);
	}
	*ret_digest = finish(&hash);
	return 0;
}
