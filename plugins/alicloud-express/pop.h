/* Alibaba Cloud's management API, whose requests are signed with an AccessKey. */
#pragma once

#include "plugins/cloud/cloud.h"

struct pop_account {
	const char *url, *region;
	const char *key_id, *key_secret, *security_token; /* each may be NULL */
};

extern struct pop_account pop;

struct pop_hex {
	char text[65];
};

struct pop_hex pop_sha256(const char *bytes, size_t len);

/* ABX_BAD_CREDENTIALS without an AccessKey. */
int pop_check_account(struct abx_error *err);

/* Sent once.  about is the action, and the query must be in the order of its names, as the signature takes it. */
json_object *pop_call(struct cloud_request request, struct abx_error *err);
