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

/* Nettle takes a character at a time, which is slow.  It is left the end, blanks and faults. */
static size_t
decode_whole_groups(const signed char *table, struct buf *out, const unsigned char *text, size_t len)
{
	char *bytes = buf_reserve(out, len / 4 * 3);
	size_t done = 0;

	for (; len - done >= 4; done += 4) {
		/* The table gives a negative number for what is no digit. */
		int group = table[text[done]] * 0x40000 | table[text[done + 1]] * 0x1000 |
		    table[text[done + 2]] * 0x40 | table[text[done + 3]];

		if (group < 0)
			break;
		*bytes++ = (char)(group >> 16);
		*bytes++ = (char)(group >> 8);
		*bytes++ = (char)group;
	}
	out->len += done / 4 * 3;
	return done;
}

static bool
decode(struct base64_decode_ctx *state, struct buf *out, const char *text, size_t len)
{
	size_t done = decode_whole_groups(state->table, out, (const unsigned char *)text, len);
	size_t used = BASE64_DECODE_LENGTH(len - done);

	if (!base64_decode_update(state, &used, (uint8_t *)buf_reserve(out, used), len - done, text + done))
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
