/* The gateway's secrets: its key, a token for each sandbox, and the signatures of file URLs. */
#pragma once

#include "epp/buf.h"

struct token {
	char text[65];
};

void token_make_key(void);

/* It follows from the key, so it needs no storing, and a sandbox that was made elsewhere has one too. */
struct token token_of(const char *sandbox_id);

/* What a URL for a file says.  The last two may be NULL. */
struct signed_url {
	const char *signature, *path, *operation, *user, *expiration;
};

bool token_signed(const struct token *token, const struct signed_url *url);
