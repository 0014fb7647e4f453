#include "cli/e2b/token.h"

#include <bsd/stdlib.h>
#include <nettle/base16.h>
#include <nettle/hmac.h>

#include "cli/e2b/gateway.h"
#include "engine/server/match.h"
#include "epp/base64.h"

void
token_make_key(void)
{
	uint8_t bytes[(sizeof(gateway.key) - sizeof(GATEWAY_KEY_PREFIX)) / 2];

	arc4random_buf(bytes, sizeof(bytes));
	base16_encode_update(stpcpy(gateway.key, GATEWAY_KEY_PREFIX), sizeof(bytes), bytes);
}

struct token
token_of(const char *sandbox_id)
{
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct hmac_sha256_ctx hmac;
	struct token token = { "" };

	hmac_sha256_set_key(&hmac, strlen(gateway.key), (const uint8_t *)gateway.key);
	hmac_sha256_update(&hmac, strlen(sandbox_id), (const uint8_t *)sandbox_id);
	hmac_sha256_digest(&hmac, sizeof(digest), digest);
	base16_encode_update(token.text, sizeof(digest), digest);
	return token;
}

bool
token_signed(const struct token *token, const struct signed_url *url)
{
	auto_free char *claim = xformat("%s:%s:%s:%s%s%s", url->path, url->operation, url->user ?: "", token->text,
	    url->expiration != NULL ? ":" : "", url->expiration ?: "");
	auto_buf struct buf signature = { 0 };
	uint8_t digest[SHA256_DIGEST_SIZE];
	struct sha256_ctx hash;

	sha256_init(&hash);
	sha256_update(&hash, strlen(claim), (const uint8_t *)claim);
	sha256_digest(&hash, sizeof(digest), digest);
	buf_add_text(&signature, "v1_");
	base64_add(&signature, digest, sizeof(digest));
	signature.len--; /* the padding */
	return match_secret(url->signature, buf_text(&signature));
}
