#include "cli/e2b/request.h"

#include "epp/base64.h"
#include "epp/envelope.h"
#include "epp/text.h"

#define BASIC "Basic "

static bool
is_one_envelope(const char *bytes, size_t len)
{
	enum envelope_kind kind;
	size_t stated;

	return len >= ENVELOPE_HEAD && envelope_read_head(bytes, &kind, &stated) && kind == ENVELOPE_MESSAGE &&
	    stated == len - ENVELOPE_HEAD;
}

json_object *
request_message(const char *bytes, size_t len, bool enveloped, struct abx_error *err)
{
	size_t skipped = enveloped ? ENVELOPE_HEAD : 0;

	if (enveloped && !is_one_envelope(bytes, len)) {
		error_set(err, ABX_BAD_VALUE, "the body must be one uncompressed Connect envelope");
		return NULL;
	}

	json_object *message = len > skipped ? js_parse(bytes + skipped, len - skipped, err) : js_object();
	if (message == NULL)
		error_wrap(err, "the body");
	return message;
}

int
request_user(const char *authorization, char **ret_user, struct abx_error *err)
{
	auto_buf struct buf credentials = { 0 };

	if (authorization == NULL || !has_prefix(authorization, BASIC))
		return 0;
	authorization += strlen(BASIC);
	if (!base64_parse(&credentials, authorization, strlen(authorization)) ||
	    strlen(buf_text(&credentials)) != credentials.len || !utf8_valid(credentials.data, credentials.len))
		return error_set(err, ABX_BAD_VALUE, "the user in Authorization must be text in base64");
	credentials.len = strcspn(credentials.data, ":");
	if (credentials.len > 0)
		*ret_user = buf_take(&credentials);
	return 0;
}
