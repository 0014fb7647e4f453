#include "plugins/cloud/message.h"

#include <ctype.h>
#include <curl/curl.h>

#define TOKEN_MARKS "!#$%&'*+-.^_`|~"

void
cloud_escape(struct buf *out, const char *text)
{
	char *escaped = xcheck(curl_easy_escape(NULL, text, 0));

	buf_add_text(out, escaped);
	curl_free(escaped);
}

static bool
has_control(const char *text)
{
	while (*text != '\0' && !iscntrl((unsigned char)*text))
		text++;
	return *text != '\0';
}

static bool
is_token(const char *text)
{
	const char *end = text;

	while (*end != '\0' && (isalnum((unsigned char)*end) || strchr(TOKEN_MARKS, *end) != NULL))
		end++;
	return end > text && *end == '\0';
}

/* The part after the scheme, or NULL. */
static const char *
after_scheme(const char *url)
{
	return has_prefix(url, "https://") || has_prefix(url, "http://") ? strchr(url, ':') + 3 : NULL;
}

int
cloud_check_url(const char *setting, const char *url, struct abx_error *err)
{
	const char *rest = after_scheme(url);
	CURLU *parsed = xcheck(curl_url());
	CURLUcode fault = curl_url_set(parsed, CURLUPART_URL, url, CURLU_DISALLOW_USER);

	curl_url_cleanup(parsed);
	/* The URL is not quoted: it may hold a password. */
	if (rest == NULL || *rest == '/')
		return error_set(err, ABX_CONFIG, "%s must start with http:// or https:// and a host", setting);
	if (fault != CURLUE_OK)
		return error_set(err, ABX_CONFIG, "%s is no usable URL: %s", setting, curl_url_strerror(fault));
	if (strpbrk(rest, "?#") != NULL)
		return error_set(err, ABX_CONFIG, "%s must have no query or fragment", setting);
	return 0;
}

static void
remember_secret(struct cloud_message *message, const char *value)
{
	const char *after_word = strrchr(value, ' '); /* the token of "Bearer token" */

	js_append(message->secrets, js_string(after_word != NULL ? after_word + 1 : value));
}

int
cloud_add_header(struct cloud_message *message, struct cloud_pair header, struct abx_error *err)
{
	if (!is_set(header.value))
		return 0;
	if (!is_token(header.name))
		return error_set(err, ABX_BAD_VALUE, "\"%.80s\" cannot name a header", header.name);
	if (has_control(header.value))
		return error_set(
		    err, ABX_BAD_VALUE, "the value for the header %s holds a control character", header.name);
	if (header.secret)
		remember_secret(message, header.value);
	strv_push(&message->headers, xformat("%s: %s", header.name, header.value));
	return 0;
}

static int
add_headers(struct cloud_message *message, const struct cloud_pair *headers, struct abx_error *err)
{
	for (; headers != NULL && headers->name != NULL; headers++)
		if (cloud_add_header(message, *headers, err) < 0)
			return -1;
	return 0;
}

static int
compose_path(struct cloud_message *message, const char *prefix, struct abx_error *err)
{
	auto_buf struct buf path = { 0 };
	const char *const *arg = message->request->args;
	const char *rest = message->request->path;

	buf_add_text(&path, prefix);
	while (path.len > 0 && path.data[path.len - 1] == '/')
		path.len--;
	for (const char *slot; !message->request->is_signed_link && (slot = strstr(rest, "{}")) != NULL;
	     rest = slot + 2, arg++) {
		/* These would name another resource than the one that is meant. */
		if (!is_set(*arg) || streq(*arg, ".") || streq(*arg, ".."))
			return error_set(
			    err, ABX_BAD_VALUE, "\"%s\" cannot be a name or an id", *arg != NULL ? *arg : "");
		buf_add(&path, rest, slot - rest);
		cloud_escape(&path, *arg);
	}
	buf_add_text(&path, rest);
	message->path = buf_take(&path);
	return 0;
}

static void
compose_query(struct cloud_message *message)
{
	struct buf query = { 0 };

	for (const struct cloud_pair *pair = message->request->query; pair != NULL && pair->name != NULL; pair++) {
		if (pair->value == NULL)
			continue;
		if (pair->secret)
			remember_secret(message, pair->value);
		buf_add_text(&query, query.len > 0 ? "&" : "");
		cloud_escape(&query, pair->name);
		buf_add_text(&query, "=");
		cloud_escape(&query, pair->value);
	}
	message->query = buf_take(&query);
}

static void
compose_body(struct cloud_message *message)
{
	const struct cloud_request *request = message->request;

	message->body = request->bytes;
	if (request->json != NULL) {
		js_write(&message->printed, request->json);
		message->body = (struct js_bytes){ message->printed.data, message->printed.len };
		message->content_type = "application/json";
	} else if (request->bytes.data != NULL || request->streams_body) {
		message->content_type = "application/octet-stream";
	}
	if (request->content_type != NULL)
		message->content_type = is_set(request->content_type) ? request->content_type : NULL;
}

int
cloud_compose(struct cloud_message *message, const struct cloud *cloud, const struct cloud_request *request,
    struct abx_error *err)
{
	const char *host = after_scheme(cloud->url);

	cloud_message_release(message);
	*message = (struct cloud_message){ request, .tls = has_prefix(cloud->url, "https:"), .secrets = js_array() };
	if (host == NULL || has_control(host) || strpbrk(host, " ?#") != NULL)
		return error_set(err, ABX_CONFIG, "the address of %s is no http or https URL", cloud->name);

	size_t host_len = strcspn(host, "/");
	message->host = xcheck(strndup(host, host_len));
	compose_query(message);
	compose_body(message);
	if (compose_path(message, host + host_len, err) < 0 || add_headers(message, cloud->headers, err) < 0 ||
	    add_headers(message, request->headers, err) < 0 ||
	    add_headers(message,
		CLOUD_PAIRS(CLOUD_PAIR("Host", message->host), CLOUD_PAIR("User-Agent", PACKAGE "/" PACKAGE_VERSION),
		    CLOUD_PAIR("Content-Type", message->content_type)),
		err) < 0)
		return -1;
	return cloud->sign != NULL ? cloud->sign(cloud, message, err) : 0;
}

void
cloud_message_release(struct cloud_message *message)
{
	free_at(&message->host);
	free_at(&message->path);
	free_at(&message->query);
	strv_release(&message->headers);
	js_release(&message->secrets);
	buf_release(&message->printed);
}
