#include "plugins/alicloud-express/pop.h"

#include <nettle/base16.h>
#include <nettle/hmac.h>

#include "plugins/cloud/message.h"

#define API_NAME "Alibaba Cloud's management API"
#define API_VERSION "2026-08-20"
#define ALGORITHM "ACS3-HMAC-SHA256"

struct pop_account pop;

static struct pop_hex
to_hex(const uint8_t digest[SHA256_DIGEST_SIZE])
{
	struct pop_hex hex = { 0 };

	base16_encode_update(hex.text, SHA256_DIGEST_SIZE, digest);
	return hex;
}

struct pop_hex
pop_sha256(const char *bytes, size_t len)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx context;

	sha256_init(&context);
	sha256_update(&context, len, (const uint8_t *)(bytes ?: ""));
	sha256_digest(&context, sizeof(digest), digest);
	return to_hex(digest);
}

static struct pop_hex
signature_of(const char *canonical_request)
{
	auto_free char *text = xformat(ALGORITHM "\n%s", pop_sha256(canonical_request, strlen(canonical_request)).text);
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct hmac_sha256_ctx context;

	hmac_sha256_set_key(&context, strlen(pop.key_secret), (const uint8_t *)pop.key_secret);
	hmac_sha256_update(&context, strlen(text), (const uint8_t *)text);
	hmac_sha256_digest(&context, sizeof(digest), digest);
	return to_hex(digest);
}

static int
sign(const struct cloud *, struct cloud_message *message, struct abx_error *err)
{
	struct pop_hex body_hash = pop_sha256(message->body.data, message->body.len);
	auto_free char *date = xformat("%.19sZ", iso_time_format(wall_ms()).text);
	auto_buf struct buf lines = { 0 }, names = { 0 };
	char nonce[33];

	random_name(nonce, sizeof(nonce));

	/* In the order of their names.  The first two are in the message already. */
	const struct cloud_pair *headers =
	    CLOUD_PAIRS(CLOUD_PAIR("content-type", message->content_type), CLOUD_PAIR("host", message->host),
		CLOUD_PAIR("x-acs-action", message->request->about), CLOUD_PAIR("x-acs-content-sha256", body_hash.text),
		CLOUD_PAIR("x-acs-date", date), CLOUD_SECRET("x-acs-security-token", pop.security_token),
		CLOUD_PAIR("x-acs-signature-nonce", nonce), CLOUD_PAIR("x-acs-version", API_VERSION));
	for (const struct cloud_pair *header = headers; header->name != NULL; header++) {
		if (!is_set(header->value))
			continue;
		if (has_prefix(header->name, "x-acs-") && cloud_add_header(message, *header, err) < 0)
			return -1;
		buf_printf(&lines, "%s:%s\n", header->name, header->value);
		buf_printf(&names, "%s%s", names.len > 0 ? ";" : "", header->name);
	}

	auto_free char *canonical = xformat("%s\n%s\n%s\n%s\n%s\n%s", message->request->method, message->path,
	    message->query, buf_text(&lines), buf_text(&names), body_hash.text);
	auto_free char *authorization = xformat(ALGORITHM " Credential=%s,SignedHeaders=%s,Signature=%s", pop.key_id,
	    buf_text(&names), signature_of(canonical).text);
	return cloud_add_header(message, CLOUD_SECRET("Authorization", authorization), err);
}

/* The gateway writes its members' names with a capital, and the service behind it does not. */
static const char *
text_at(json_object *body, const char *key, const char *capitalized)
{
	json_object *value = js_get(body, key) ?: js_get(body, capitalized);

	return value != NULL ? js_as_text(value) : "";
}

/* A status says little: an unknown AccessKey is a 404, and a wrong secret a 400. */
static void
explain(const struct cloud *, int, json_object *body, struct abx_error *err)
{
	static const struct {
		const char *prefix;
		enum abx_code code;
	} meanings[] = {
		{ "InvalidAccessKeyId", ABX_BAD_CREDENTIALS },
		{ "SignatureDoesNotMatch", ABX_BAD_CREDENTIALS },
		{ "IncompleteSignature", ABX_BAD_CREDENTIALS },
		{ "InvalidSecurityToken.Expired", ABX_TOKEN_EXPIRED },
		{ "InvalidSecurityToken", ABX_BAD_CREDENTIALS },
		{ "Throttling", ABX_QUOTA },
	};
	const char *code = text_at(body, "code", "Code"), *request_id = text_at(body, "requestId", "RequestId");

	if (is_set(code))
		error_wrap(err, "%.80s%s%.80s", code, is_set(request_id) ? " in request " : "", request_id);
	for (size_t i = 0; i < countof(meanings); i++) {
		if (has_prefix(code, meanings[i].prefix)) {
			err->code = meanings[i].code;
			return;
		}
	}
}

int
pop_check_account(struct abx_error *err)
{
	if (is_set(pop.key_id) && is_set(pop.key_secret))
		return 0;
	error_set(err, ABX_BAD_CREDENTIALS, "this needs an AccessKey; an API key cannot sign management requests");
	return error_suggest(err, "Set ALICLOUD_ACCESS_KEY_ID and ALICLOUD_ACCESS_KEY_SECRET.");
}

json_object *
pop_call(struct cloud_request request, struct abx_error *err)
{
	auto_free char *path = xformat("/pop/" API_VERSION "%s", request.path);
	const struct cloud api = { API_NAME, pop.url, .sign = sign, .explain = explain };

	request.path = path;
	request.repeat = CLOUD_ONCE;

	auto_json json_object *answer = pop_check_account(err) < 0 ? NULL : cloud_json(&api, &request, err);
	const char *code = text_at(answer, "code", "Code");
	if (!is_set(code) || streq(code, "200") || strcasecmp(code, "success") == 0 || strcasecmp(code, "ok") == 0)
		return take(&answer);
	error_set(err, ABX_PROVIDER, API_NAME " reports a failure: %.600s", text_at(answer, "message", "Message"));
	explain(&api, 200, answer, err);
	return NULL;
}
