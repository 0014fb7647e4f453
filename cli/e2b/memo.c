#include "cli/e2b/memo.h"

#include <search.h>

#include "cli/e2b/gateway.h"

#define KEPT_MS ((int64_t)EPP_LIFETIME_MAX_S * 1000)

static void *by_id;
static TAILQ_HEAD(memo_list, memo) by_use = TAILQ_HEAD_INITIALIZER(by_use);

static int
compare(const void *a, const void *b)
{
	return strcmp(((const struct memo *)a)->engine.sandbox_id, ((const struct memo *)b)->engine.sandbox_id);
}

static struct memo *
memo_new(const char *sandbox_id)
{
	struct memo *memo = xalloc(sizeof(*memo));

	*memo = (struct memo){ .engine = *gateway.connection,
		.token = token_of(sandbox_id),
		.facts = js_object(),
		.processes = js_object(),
		.contexts = js_object(),
		.references = 1 };
	connection_select(&memo->engine, sandbox_id);
	xcheck(tsearch(memo, &by_id, compare));
	return memo;
}

struct memo *
memo_get(const char *sandbox_id)
{
	struct memo **found = tfind(&(struct memo){ .engine.sandbox_id = sandbox_id }, &by_id, compare);
	struct memo *memo = memo_ref(found != NULL ? *found : memo_new(sandbox_id));

	if (found != NULL)
		TAILQ_REMOVE(&by_use, memo, entry);
	TAILQ_INSERT_HEAD(&by_use, memo, entry);
	memo->used_ms = monotonic_ms();

	struct memo *oldest = TAILQ_LAST(&by_use, memo_list);
	if (oldest->references == 1 && memo->used_ms - oldest->used_ms > KEPT_MS)
		memo_forget(oldest);
	return memo;
}

struct memo *
memo_ref(struct memo *memo)
{
	memo->references++;
	return memo;
}

void
memo_release(struct memo **slot)
{
	struct memo *memo = take(slot);

	if (memo == NULL || --memo->references > 0)
		return;
	free(memo->engine.reference);
	js_release(&memo->facts);
	js_release(&memo->processes);
	js_release(&memo->contexts);
	free(memo);
}

void
memo_forget(struct memo *memo)
{
	if (memo->forgotten)
		return;
	memo->forgotten = true;
	tdelete(memo, &by_id, compare);
	TAILQ_REMOVE(&by_use, memo, entry);
	memo_release(&memo);
}

struct memo *
memo_find(bool (*fits)(const struct memo *memo, const void *arg), const void *arg)
{
	struct memo *memo;

	TAILQ_FOREACH (memo, &by_use, entry)
		if (fits(memo, arg))
			return memo_ref(memo);
	return NULL;
}
