/* The entries of a tar stream, for those who unpack one. */
#pragma once

#include <archive.h>

#include "epp/tar.h"

struct tar_reader {
	struct archive *archive; /* new, with any filters; tar_reader_run frees it */
	tar_source_fn *source;
	void *arg;
	const char *kind; /* what a damaged stream is said not to be */
	bool may_lack_end;

	struct abx_error *err;
	bool source_ended, source_failed;
};

/* Visit each entry, and read the source to its end.  An entry of TAR_FAILURE_OWNER is an error. */
int tar_reader_run(struct tar_reader *reader,
    int (*visit)(struct archive_entry *entry, void *arg, struct abx_error *err), void *arg, struct abx_error *err);

/* Write the entry's content to the empty file fd.  -1 with errno set if that fails; 1 with err set if the stream does.
 */
int tar_reader_save(struct tar_reader *reader, struct archive_entry *entry, int fd);
