#include "epp/tar_reader.h"

#include <archive_entry.h>

static la_ssize_t
receive_block(struct archive *, void *arg, const void **ret_bytes)
{
	struct tar_reader *reader = arg;

	if (reader->source_ended || reader->source_failed)
		return reader->source_failed ? -1 : 0;

	ssize_t len = reader->source(ret_bytes, reader->arg, reader->err);
	reader->source_ended = len == 0;
	reader->source_failed = len < 0;
	return len;
}

static int
archive_failed(struct tar_reader *reader)
{
	const char *cause = archive_error_string(reader->archive);

	if (reader->source_failed)
		return -1;
	return error_set(
	    reader->err, ABX_BAD_VALUE, "not %s: %s", reader->kind, cause != NULL ? cause : "it is damaged");
}

int
tar_reader_save(struct tar_reader *reader, struct archive_entry *entry, int fd)
{
	const void *bytes;
	size_t len;
	la_int64_t offset, end = 0;
	int status;

	while ((status = archive_read_data_block(reader->archive, &bytes, &len, &offset)) == ARCHIVE_OK) {
		if ((offset != end && lseek(fd, offset, SEEK_SET) < 0) || write_all(fd, bytes, len) < 0)
			return -1;
		end = offset + (la_int64_t)len;
	}
	if (status != ARCHIVE_EOF) {
		archive_failed(reader);
		return 1;
	}
	/* A sparse file may end in a hole. */
	return end < archive_entry_size(entry) ? ftruncate(fd, archive_entry_size(entry)) : 0;
}

static int
relay_failure(struct tar_reader *reader, struct archive_entry *entry)
{
	char message[sizeof(reader->err->msg)];
	la_ssize_t len = archive_read_data(reader->archive, message, sizeof(message));
	bool forbidden =
	    archive_entry_gname(entry) != NULL && streq(archive_entry_gname(entry), error_kinds[ABX_PERMISSION].code);

	return error_set(
	    reader->err, forbidden ? ABX_PERMISSION : ABX_BAD_PATH, "%.*s", len > 0 ? (int)len : 0, message);
}

static int
visit_all(struct tar_reader *reader, int (*visit)(struct archive_entry *, void *, struct abx_error *), void *arg)
{
	struct archive_entry *entry;
	const void *padding;
	int status;

	archive_read_support_format_tar(reader->archive);
	if (archive_read_open(reader->archive, reader, NULL, receive_block, NULL) != ARCHIVE_OK)
		return archive_failed(reader);
	/* A warning is about a name that the locale cannot spell; its bytes are kept. */
	while ((status = archive_read_next_header(reader->archive, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN) {
		if (archive_entry_uname(entry) != NULL && streq(archive_entry_uname(entry), TAR_FAILURE_OWNER))
			return relay_failure(reader, entry);
		if (visit(entry, arg, reader->err) < 0)
			return -1;
	}
	if (status != ARCHIVE_EOF)
		return archive_failed(reader);
	/* libarchive also takes a stream that stops between two entries for a whole one. */
	if (archive_filter_bytes(reader->archive, 0) == archive_read_header_position(reader->archive) &&
	    !reader->source_failed && !reader->may_lack_end)
		return error_set(reader->err, ABX_BAD_VALUE, "not %s: its end mark is missing", reader->kind);
	while (receive_block(NULL, reader, &padding) > 0)
		continue;
	return reader->source_failed ? -1 : 0;
}

int
tar_reader_run(struct tar_reader *reader, int (*visit)(struct archive_entry *entry, void *arg, struct abx_error *err),
    void *arg, struct abx_error *err)
{
	reader->err = err;

	int status = visit_all(reader, visit, arg);
	archive_read_free(take(&reader->archive));
	return status;
}
