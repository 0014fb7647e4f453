#include "epp/base64.h"

#include <nettle/base64.h>

void
base64_add(struct buf *out, const void *bytes, size_t len)
{
	base64_encode_raw(buf_reserve(out, BASE64_ENCODE_RAW_LENGTH(len)), len, bytes);
	out->len += BASE64_ENCODE_RAW_LENGTH(len);
}

void
base64url_add(struct buf *out, const void *bytes, size_t len)
{
	struct base64_encode_ctx state;
	char *text = buf_reserve(out, BASE64_ENCODE_LENGTH(len) + BASE64_ENCODE_FINAL_LENGTH);

	base64url_encode_init(&state);
	size_t used = base64_encode_update(&state, text, len, bytes);
	used += base64_encode_final(&state, text + used);
	while (used > 0 && text[used - 1] == '=')
		used--;
	out->len += used;
}

static bool
decode(struct base64_decode_ctx *state, struct buf *out, const char *text, size_t len)
{
	size_t used = BASE64_DECODE_LENGTH(len);

	if (!base64_decode_update(state, &used, (uint8_t *)buf_reserve(out, used), len, text))
		return false;
	if (state->bits == 6) /* a last character on its own, which is less than a byte */
		return false;
	out->len += used;
	return true;
}

bool
base64_parse(struct buf *out, const char *text, size_t len)
{
	struct base64_decode_ctx state;

	base64_decode_init(&state);
	return decode(&state, out, text, len);
}

bool
base64url_parse(struct buf *out, const char *text, size_t len)
{
	struct base64_decode_ctx state;

	base64url_decode_init(&state);
	return decode(&state, out, text, len);
}
