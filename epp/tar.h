/* A folder's contents as a tar stream, with modes, times and symlinks but without owners. */
#pragma once

#include "epp/error.h"

/* Both fill err when they return -1.  A source returns how much it lent through ret_bytes, and 0 at the end. */
typedef int tar_sink_fn(const void *bytes, size_t len, void *arg, struct abx_error *err);
typedef ssize_t tar_source_fn(const void **ret_bytes, void *arg, struct abx_error *err);

#define TAR_FAILURE_OWNER "abx-failure"

/*
 * Sockets, pipes and devices are left out.  What cannot be read is an error, but all the rest is still sent, and then
 * a file owned by TAR_FAILURE_OWNER that holds the message; tar_unpack fails with it.
 */
int tar_pack(int dir, tar_sink_fn *sink, void *arg, struct abx_error *err);

typedef bool tar_filter_fn(const char *path, bool is_folder, void *arg);

struct tar_choices {
	tar_filter_fn *filter; /* if set, what it refuses is left out */
	void *filter_arg;
	bool keeps_owners; /* with the folder's own user and group as root */
};

int tar_pack_with(const struct tar_choices *choices, int dir, tar_sink_fn *sink, void *arg, struct abx_error *err);

/*
 * The stream is untrusted: nothing is written outside dir or through a symlink, and set-id bits are
 * dropped.  Each file appears whole or not at all.  The source is read to its end.
 */
int tar_unpack(int dir, tar_source_fn *source, void *arg, struct abx_error *err);
int tar_unpack_at_most(size_t entries, int dir, tar_source_fn *source, void *arg, struct abx_error *err);
