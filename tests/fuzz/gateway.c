/* The parsers of the E2B gateway. */
#include "cli/e2b/gunzip.h"
#include "cli/e2b/multipart.h"
#include "cli/e2b/request.h"
#include "epp/text.h"
#include "tests/fuzz/fuzz.h"

#define UNPACKED_MAX (4 * MIB)

struct pieces {
	const char *bytes;
	size_t left, size;
};

static ssize_t
next_piece(void *arg, const void **ret_bytes, struct abx_error *)
{
	struct pieces *pieces = arg;
	size_t len = min_size(pieces->left, pieces->size);

	*ret_bytes = pieces->bytes;
	pieces->bytes += len;
	pieces->left -= len;
	return (ssize_t)len;
}

/* Whether it came to a proper end. */
static bool
drain(struct inlet inlet, struct buf *out)
{
	struct abx_error err;
	const void *bytes;
	ssize_t len;

	while ((len = inlet_read(inlet, &bytes, &err)) > 0 && out->len < UNPACKED_MAX)
		buf_add(out, bytes, len);
	return len == 0;
}

/* The first line is the Content-Type. */
static bool
read_parts(struct pieces pieces, struct buf *out)
{
	auto_free char *type = xcheck(strndup(pieces.bytes, strcspn(pieces.bytes, "\n")));
	auto_multipart struct multipart multipart = { 0 };
	size_t skipped = min_size(strlen(type) + 1, pieces.left);
	struct abx_error err;
	int found;

	pieces.bytes += skipped;
	pieces.left -= skipped;
	if (multipart_open(&multipart, type, (struct inlet){ next_piece, &pieces }, &err) < 0)
		return false;
	while ((found = multipart_next(&multipart, &err)) > 0) {
		buf_printf(out, "<%s,%s>", multipart.name ?: "", multipart.filename ?: "");
		if (!drain(multipart_content(&multipart), out))
			return false;
	}
	return found == 0;
}

static bool
unpack(struct pieces pieces, struct buf *out)
{
	auto_gunzip struct gunzip gunzip = { 0 };

	return drain(gunzip_open(&gunzip, (struct inlet){ next_piece, &pieces }), out);
}

/* How the network cuts a body must make no difference. */
static void
compare_cuts(bool (*parse)(struct pieces, struct buf *), const char *bytes, size_t len)
{
	auto_buf struct buf whole = { 0 }, cut = { 0 };
	bool is_valid = parse((struct pieces){ bytes, len, SIZE_MAX }, &whole);

	require(parse((struct pieces){ bytes, len, 1 + len % 7 }, &cut) == is_valid || whole.len >= UNPACKED_MAX);
	require(!is_valid || (whole.len == cut.len && memcmp(buf_text(&whole), buf_text(&cut), cut.len) == 0));
}

void
fuzz_multipart(const char *bytes, size_t len)
{
	compare_cuts(read_parts, bytes, len);
}

void
fuzz_gzip(const char *bytes, size_t len)
{
	compare_cuts(unpack, bytes, len);
}

void
fuzz_gateway_request(const char *bytes, size_t len)
{
	struct abx_error err;
	auto_json json_object *message = request_message(bytes, len, true, &err);
	auto_free char *authorization = xformat("Basic %s", bytes), *user = NULL;

	require(message == NULL || (js_is(message, json_type_object) && bytes[0] == 0));
	if (request_user(authorization, &user, &err) == 0 && user != NULL)
		require(is_set(user) && strchr(user, ':') == NULL && utf8_valid(user, strlen(user)));
}
