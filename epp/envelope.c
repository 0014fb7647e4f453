#include "epp/envelope.h"

#include <endian.h>

void
envelope_add_head(struct buf *out, enum envelope_kind kind, size_t len)
{
	buf_add(out, &(uint8_t){ kind }, 1);
	buf_add(out, &(uint32_t){ htobe32(len) }, sizeof(uint32_t));
}

bool
envelope_read_head(const char *head, enum envelope_kind *ret_kind, size_t *ret_len)
{
	uint32_t len;

	memcpy(&len, head + 1, sizeof(len));
	*ret_kind = head[0] == ENVELOPE_END ? ENVELOPE_END : ENVELOPE_MESSAGE;
	*ret_len = be32toh(len);
	return head[0] == (char)*ret_kind && *ret_len <= ENVELOPE_MAX;
}
