#include "cli/e2b/gunzip.h"

#define BLOCK_SIZE (256 * KIB)
#define GZIP_ONLY (16 + MAX_WBITS)

static ssize_t
read_unpacked(void *arg, const void **ret_bytes, struct abx_error *err)
{
	struct gunzip *gunzip = arg;
	z_stream *stream = &gunzip->stream;

	*ret_bytes = stream->next_out = gunzip->block;
	stream->avail_out = BLOCK_SIZE;
	while (stream->avail_out == BLOCK_SIZE) {
		if (stream->avail_in == 0) {
			const void *bytes;
			ssize_t len = inlet_read(gunzip->packed, &bytes, err);

			if (len <= 0)
				return len < 0 || gunzip->whole
				    ? len
				    : error_set(err, ABX_BAD_VALUE, "the gzip body is cut short");
			stream->next_in = bytes;
			stream->avail_in = len;
		}
		if (gunzip->whole)
			inflateReset(stream);

		int outcome = inflate(stream, Z_NO_FLUSH);
		if (outcome != Z_OK && outcome != Z_STREAM_END)
			return error_set(
			    err, ABX_BAD_VALUE, "the body is not gzip: %s", stream->msg ?: zError(outcome));
		gunzip->whole = outcome == Z_STREAM_END;
	}
	return (ssize_t)(BLOCK_SIZE - stream->avail_out);
}

struct inlet
gunzip_open(struct gunzip *gunzip, struct inlet packed)
{
	gunzip->packed = packed;
	gunzip->block = xcheck(inflateInit2(&gunzip->stream, GZIP_ONLY) == Z_OK ? malloc(BLOCK_SIZE) : NULL);
	return (struct inlet){ read_unpacked, gunzip };
}

void
gunzip_release(struct gunzip *gunzip)
{
	if (gunzip->block != NULL)
		inflateEnd(&gunzip->stream);
	free(take(&gunzip->block));
}
