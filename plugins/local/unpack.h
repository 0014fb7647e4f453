/* A root file system, or one layer of an image, from a tar stream that may be compressed. */
#pragma once

#include "epp/tar.h"

struct unpacking {
	int root;
	bool keeps_owners; /* otherwise there is only the caller's id */
	bool is_layer;     /* whiteouts apply, and the end mark may be missing */
	int64_t size;      /* the files' bytes are added */
};

/*
 * The stream is untrusted.  Its paths resolve as they would in a sandbox with that root, so symlinks and ".." work and
 * never lead out.  Devices and extended attributes are left out.  The source is read to its end.
 */
int unpack(struct unpacking *unpacking, tar_source_fn *source, void *arg, struct abx_error *err);

/* mkdir -p in such a root.  Returns the folder, or -1 with errno set. */
int unpack_make_folder(int root, const char *path);
