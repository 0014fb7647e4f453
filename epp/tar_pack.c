#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "epp/buf.h"
#include "epp/tar.h"

#define BLOCK_SIZE (128 * KIB)

struct packer {
	struct archive *archive;
	struct archive_entry *entry;
	struct buf path;
	struct tar_choices choices;
	struct stat top;
	tar_sink_fn *sink;
	void *arg;
	struct abx_error *err;
	bool failed;    /* err is set, and nothing more may be sent: an ending would make the archive look whole */
	size_t skipped; /* entries that could not be read; err is about the first */
	char block[BLOCK_SIZE];
};

static la_ssize_t
send_block(struct archive *, void *arg, const void *bytes, size_t len)
{
	struct packer *packer = arg;

	if (!packer->failed && packer->sink(bytes, len, packer->arg, packer->err) < 0)
		packer->failed = true;
	return packer->failed ? -1 : (la_ssize_t)len;
}

static int
archive_failed(struct packer *packer)
{
	if (packer->failed)
		return -1;
	return error_set(packer->err, ABX_FILE, "cannot pack %s: %s", buf_text(&packer->path),
	    archive_error_string(packer->archive));
}

static int
read_failed(struct packer *packer)
{
	return error_file(packer->err, "cannot read %s", packer->path.len > 0 ? buf_text(&packer->path) : ".");
}

static int
skip(struct packer *packer)
{
	if (packer->skipped++ == 0)
		read_failed(packer);
	return 0;
}

static int
put_header(struct packer *packer, const struct stat *st, const char *target)
{
	struct archive_entry *entry = archive_entry_clear(packer->entry);

	archive_entry_copy_pathname(entry, buf_text(&packer->path));
	archive_entry_set_mode(entry, st->st_mode);
	archive_entry_set_mtime(entry, st->st_mtime, 0);
	archive_entry_set_size(entry, S_ISREG(st->st_mode) ? st->st_size : 0);
	if (packer->choices.keeps_owners) {
		archive_entry_set_uid(entry, st->st_uid == packer->top.st_uid ? 0 : st->st_uid);
		archive_entry_set_gid(entry, st->st_gid == packer->top.st_gid ? 0 : st->st_gid);
	}
	if (target != NULL)
		archive_entry_copy_symlink(entry, target);
	return archive_write_header(packer->archive, entry) < ARCHIVE_WARN ? archive_failed(packer) : 0;
}

static int
put_content(struct packer *packer, int fd, off_t size)
{
	while (size > 0) {
		ssize_t n = read(fd, packer->block, min_size(size, sizeof(packer->block)));

		if (n < 0)
			return read_failed(packer);
		if (n == 0)
			return error_set(packer->err, ABX_FILE, "%s shrank while it was read", buf_text(&packer->path));
		if (archive_write_data(packer->archive, packer->block, n) != n)
			return archive_failed(packer);
		size -= n;
	}
	return 0;
}

static int
put_symlink(struct packer *packer, int dir, const char *name, const struct stat *st)
{
	ssize_t len = readlinkat(dir, name, packer->block, PATH_MAX);

	if (len < 0)
		return skip(packer);
	packer->block[len] = '\0';
	return put_header(packer, st, packer->block);
}

static int put_folder(struct packer *packer, int dir);

static int
put_entry(struct packer *packer, int dir, const char *name)
{
	struct stat st;

	if (packer->path.len >= PATH_MAX) {
		errno = ENAMETOOLONG;
		return skip(packer);
	}
	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : skip(packer);
	if (packer->choices.filter != NULL &&
	    !packer->choices.filter(buf_text(&packer->path), S_ISDIR(st.st_mode), packer->choices.filter_arg))
		return 0;
	if (S_ISLNK(st.st_mode))
		return put_symlink(packer, dir, name, &st);
	if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
		return 0;

	auto_fd int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &st) < 0)
		return skip(packer);
	if (put_header(packer, &st, NULL) < 0)
		return -1;
	return S_ISDIR(st.st_mode) ? put_folder(packer, fd) : put_content(packer, fd, st.st_size);
}

static int
put_folder(struct packer *packer, int dir)
{
	auto_strv struct strv names = { 0 };
	size_t own_len = packer->path.len;

	if (strv_list_folder(&names, dir, ".") < 0)
		return skip(packer);
	for (size_t i = 0; i < names.count; i++) {
		buf_printf(&packer->path, "%s%s", own_len > 0 ? "/" : "", names.items[i]);
		if (put_entry(packer, dir, names.items[i]) < 0)
			return -1;
		packer->path.len = own_len;
	}
	return 0;
}

/* The archive itself says what is missing, since whatever carries it may have no way to by now. */
static int
put_failure(struct packer *packer)
{
	struct abx_error *err = packer->err;
	struct archive_entry *entry = archive_entry_clear(packer->entry);

	if (packer->skipped > 1)
		error_wrap(err, "%zu entries were left out, among them this one", packer->skipped);
	archive_entry_copy_pathname(entry, "ABX-ARCHIVE-IS-INCOMPLETE");
	archive_entry_copy_uname(entry, TAR_FAILURE_OWNER);
	archive_entry_copy_gname(entry, error_kinds[err->code].code);
	archive_entry_set_mode(entry, S_IFREG | 0644);
	archive_entry_set_size(entry, (la_int64_t)strlen(err->msg));
	if (archive_write_header(packer->archive, entry) < ARCHIVE_WARN ||
	    archive_write_data(packer->archive, err->msg, strlen(err->msg)) < 0)
		return archive_failed(packer);
	return 0;
}

int
tar_pack_with(const struct tar_choices *choices, int dir, tar_sink_fn *sink, void *arg, struct abx_error *err)
{
	auto_free struct packer *packer = xalloc(sizeof(*packer));
	struct archive *archive = xcheck(archive_write_new());
	int status;

	fstat(dir, &packer->top);
	packer->choices = *choices;
	packer->archive = archive;
	packer->entry = xcheck(archive_entry_new());
	packer->sink = sink;
	packer->arg = arg;
	packer->err = err;

	/* The GNU format stores names as bytes, whatever the locale. */
	archive_write_set_format_gnutar(archive);
	archive_write_set_bytes_per_block(archive, BLOCK_SIZE);
	archive_write_set_bytes_in_last_block(archive, 1);
	if (archive_write_open(archive, packer, NULL, send_block, NULL) != ARCHIVE_OK)
		status = archive_failed(packer);
	else
		status = put_folder(packer, dir);
	if (status == 0 && packer->skipped > 0)
		status = put_failure(packer);
	packer->failed |= status < 0;
	if (archive_write_close(archive) != ARCHIVE_OK || packer->failed)
		status = archive_failed(packer);
	if (packer->skipped > 0)
		status = -1;

	archive_write_free(archive);
	archive_entry_free(packer->entry);
	buf_release(&packer->path);
	return status;
}

int
tar_pack(int dir, tar_sink_fn *sink, void *arg, struct abx_error *err)
{
	return tar_pack_with(&(struct tar_choices){ 0 }, dir, sink, arg, err);
}
