/*
 * The plain EPP/1 provider behind both engines.  It shares the cores with what is being measured, so it
 * does the least it can: no JSON parser, and one write for all the requests of one read.
 */
#include <err.h>

#include "epp/buf.h"

#define HANDSHAKE "\"result\":{\"protocol\":\"epp/1\",\"features\":[\"sandbox.lifecycle\"]}"
#define RECORD \
	"\"result\":{\"sandbox_id\":\"s1\",\"template\":\"base\",\"status\":\"running\",\"region\":\"here\"," \
	"\"metadata\":{\"owner\":\"bench\"},\"created_at\":\"2026-01-01T00:00:00.000Z\"," \
	"\"expires_at\":\"2026-01-01T00:05:00.000Z\",\"cpu\":2,\"memory\":512}"
#define UNKNOWN_METHOD "\"error\":{\"code\":-32601,\"message\":\"unknown method\"}"

static const char *
outcome(const char *request)
{
	if (strstr(request, "\"method\":\"sandbox.") != NULL)
		return RECORD;
	if (strstr(request, "\"method\":\"initialize\"") != NULL)
		return HANDSHAKE;
	return UNKNOWN_METHOD;
}

static void
answer(const char *request, struct buf *answers)
{
	const char *id = strstr(request, "\"id\":");

	if (id == NULL)
		return;
	buf_add_text(answers, "{\"jsonrpc\":\"2.0\",");
	buf_add(answers, id, strcspn(id, ",}"));
	buf_add_text(answers, ",");
	buf_add_text(answers, outcome(request));
	buf_add_text(answers, "}\n");
}

int
main(void)
{
	static struct lines requests;
	static struct buf answers;

	while (buf_read(&requests.pending, STDIN_FILENO, 64 * KIB) > 0) {
		size_t len;

		for (const char *request; (request = lines_next(&requests, &len)) != NULL;)
			answer(request, &answers);
		if (write_all(STDOUT_FILENO, answers.data, answers.len) < 0)
			err(1, "write");
		answers.len = 0;
	}
	return 0;
}
