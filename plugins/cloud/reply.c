#include "plugins/cloud/reply.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "epp/redact.h"
#include "epp/text.h"

#define QUOTE_MAX 600

void
cloud_reply_release(struct cloud_reply *reply)
{
	buf_release(&reply->head);
	buf_release(&reply->body);
	reply->status = 0;
}

/* The head is kept as NUL-ended lines, so that a value can be lent. */
bool
reply_add_line(struct cloud_reply *reply, const char *line, size_t len)
{
	while (len > 0 && isspace((unsigned char)line[len - 1]))
		len--;
	if (len >= strlen("HTTP/1.1 200") && has_prefix(line, "HTTP/")) {
		reply->head.len = 0;
		reply->status = (int)strtol(line + strlen("HTTP/1.1"), NULL, 10);
	}
	buf_add(&reply->head, line, len);
	buf_add(&reply->head, "", 1);
	return len == 0;
}

const char *
cloud_header(const struct cloud_reply *reply, const char *name)
{
	size_t len = strlen(name);

	for (size_t at = 0; at < reply->head.len; at += strlen(reply->head.data + at) + 1) {
		const char *line = reply->head.data + at;

		if (strncasecmp(line, name, len) == 0 && line[len] == ':')
			return line + len + 1 + strspn(line + len + 1, " \t");
	}
	return NULL;
}

int64_t
reply_retry_after_ms(const struct cloud_reply *reply)
{
	const char *value = cloud_header(reply, "Retry-After");
	int64_t seconds;

	if (value == NULL)
		return -1;
	if (text_to_int(value, &seconds))
		return seconds < 0 ? -1 : (int64_t)min_size(seconds, INT32_MAX) * 1000;

	int64_t when_ms = (int64_t)curl_getdate(value, NULL) * 1000, now_ms = wall_ms();
	return when_ms > now_ms ? when_ms - now_ms : -1;
}

static enum abx_code
meaning(int status, enum abx_code not_found)
{
	switch (status) {
	case 400:
	case 409:
	case 422:
		return ABX_BAD_VALUE;
	case 401:
	case 403:
		return ABX_AUTHENTICATION;
	case 402:
	case 429:
		return ABX_QUOTA;
	case 404:
		return not_found != 0 ? not_found : ABX_NO_RESOURCE;
	case 408:
	case 504:
		return ABX_PROVIDER_TIMEOUT;
	case 413:
		return ABX_TOO_LARGE;
	case 501:
		return ABX_UNSUPPORTED;
	default:
		return ABX_PROVIDER;
	}
}

/* The message, wherever APIs commonly put it. */
static const char *
find_message(json_object *body)
{
	for (const char *const *key = JS_CHOICES("message", "Message", "detail", "error"); *key != NULL; key++) {
		json_object *value = js_get(body, *key);
		const char *text = js_is(value, json_type_object) ? find_message(value) : js_as_string(value);

		if (is_set(text))
			return text;
	}
	return NULL;
}

int
reply_error(const struct cloud_reply *reply, const struct cloud *cloud, const struct cloud_message *message,
    struct abx_error *err)
{
	const char *raw = reply->body.len > 0 ? reply->body.data : "";
	auto_json json_object *body = js_parse(raw, reply->body.len, err);
	const char *said = find_message(body), *location = cloud_header(reply, "Location");
	auto_free char *quote =
	    redact(message->secrets, said != NULL ? said : raw, said != NULL ? strlen(said) : reply->body.len);
	int64_t wait_ms = reply_retry_after_ms(reply);

	error_set(err, meaning(reply->status, message->request->not_found), "%s answered %d%s%.*s", cloud->name,
	    reply->status, is_set(quote) ? ": " : "", QUOTE_MAX, quote);
	if (reply->status / 100 == 3 && location != NULL) {
		auto_free char *target = redact(message->secrets, location, strcspn(location, "?"));

		error_set(err, ABX_PROVIDER, "%s redirects to %.*s", cloud->name, QUOTE_MAX, target);
		error_suggest(err, "Credentials never follow a redirect. If you trust that address, configure it.");
	}
	if (wait_ms > 0)
		error_suggest(err, "Try again in %" PRId64 " s.", (wait_ms + 999) / 1000);
	if (cloud->explain != NULL)
		cloud->explain(cloud, reply->status, body, err);

	/* The hook may have quoted the body too. */
	auto_free char *safe = redact(message->secrets, err->msg, strlen(err->msg));
	snprintf(err->msg, sizeof(err->msg), "%s", safe);
	return -1;
}
