#include "cli/mcp/excerpt.h"

#include <inttypes.h>

#include "epp/text.h"

#define CONTINUATIONS_MAX 3

void
excerpt_release(struct excerpt *excerpt)
{
	buf_release(&excerpt->head);
	buf_release(&excerpt->tail);
	excerpt->total = 0;
}

static size_t
tail_limit(const struct excerpt *excerpt)
{
	return excerpt->limit - excerpt->limit / 2;
}

static void
trim_tail(struct excerpt *excerpt)
{
	if (excerpt->tail.len > tail_limit(excerpt))
		buf_drop_front(&excerpt->tail, excerpt->tail.len - tail_limit(excerpt));
}

void
excerpt_add(struct excerpt *excerpt, const char *bytes, size_t len)
{
	size_t for_head = min_size(len, excerpt->limit / 2 - excerpt->head.len);
	size_t for_tail = min_size(len - for_head, tail_limit(excerpt));

	excerpt->total += len;
	buf_add(&excerpt->head, bytes, for_head);
	buf_add(&excerpt->tail, bytes + len - for_tail, for_tail);
	/* Trimming at each write would make many small ones quadratic. */
	if (excerpt->tail.len > 2 * tail_limit(excerpt))
		trim_tail(excerpt);
}

/* Neither side of the cut ends in a part of a character. */
static void
mark_cut(struct excerpt *excerpt)
{
	struct buf *head = &excerpt->head, *tail = &excerpt->tail;
	size_t strays = 0;

	while (strays < min_size(tail->len, CONTINUATIONS_MAX) && (tail->data[strays] & 0xc0) == 0x80)
		strays++;
	buf_drop_front(tail, strays);
	head->len -= utf8_unfinished(head->data, head->len);
	buf_printf(head, "\n[... %" PRIu64 " of %" PRIu64 " bytes are left out here ...]\n",
	    excerpt->total - head->len - tail->len, excerpt->total);
}

void
excerpt_drain(struct excerpt *excerpt, bool more_may_come, struct buf *text)
{
	trim_tail(excerpt);
	if (excerpt->total > excerpt->limit)
		mark_cut(excerpt);
	buf_add(&excerpt->head, excerpt->tail.data, excerpt->tail.len);

	size_t len = excerpt->head.len;
	auto_free char *shown = buf_take(&excerpt->head);
	size_t held = more_may_come ? utf8_unfinished(shown, len) : 0;
	buf_add(text, shown, len - held);
	excerpt_release(excerpt);
	excerpt_add(excerpt, shown + len - held, held);
}
