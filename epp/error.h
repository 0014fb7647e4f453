/* Typed errors.  A function that fails returns -1 or NULL and fills its caller's struct abx_error. */
#pragma once

#include "epp/util.h"

enum abx_code {
	ABX_INTERNAL,
	ABX_BAD_VALUE,
	ABX_NO_ROUTE,
	ABX_TOO_LARGE,
	ABX_AUTHENTICATION,
	ABX_BAD_KEY,
	ABX_TOKEN_EXPIRED,
	ABX_BAD_CREDENTIALS,
	ABX_TOKEN_EXCHANGE,
	ABX_CREATION,
	ABX_NO_TEMPLATE,
	ABX_QUOTA,
	ABX_NO_REGION,
	ABX_NO_SANDBOX,
	ABX_EXECUTION,
	ABX_COMMAND_TIMEOUT,
	ABX_PROCESS,
	ABX_CODE_EXECUTION,
	ABX_FILE,
	ABX_BAD_PATH, /* the same error, when the caller is at fault */
	ABX_NO_FILE,
	ABX_PERMISSION,
	ABX_NETWORK,
	ABX_CONNECTION,
	ABX_PROVIDER,
	ABX_NO_PROVIDER,
	ABX_CONFIG,
	ABX_CONFLICT,
	ABX_UNSUPPORTED,
	ABX_NO_RESOURCE,
	ABX_INSTALL,
	ABX_INTEGRITY,
	ABX_TRUST,
	ABX_VERSION,
	ABX_MANIFEST,
	ABX_PROTOCOL,
	ABX_PROVIDER_DIED,
	ABX_PROVIDER_TIMEOUT,
	ABX_MISMATCH,
	ABX_CODE_COUNT
};

/* What a code is called, and what it becomes, on each interface. */
struct error_kind {
	const char *code, *type;
	int http_status, rpc_code, exit_status;
	const char *suggestion; /* for an error that brings none */
};

extern const struct error_kind error_kinds[ABX_CODE_COUNT];

/* Lives on the caller's stack: nothing to free. */
struct abx_error {
	enum abx_code code;
	char msg[1536], suggestion[512];
};

/* Each of these returns -1. */
int error_set(struct abx_error *err, enum abx_code code, const char *format, ...) printf_like(3);
int error_errno(struct abx_error *err, enum abx_code code, const char *format, ...) printf_like(3); /* adds errno */
int error_file(struct abx_error *err, const char *format, ...) printf_like(2); /* errno picks the code too */
int error_wrap(struct abx_error *err, const char *format, ...) printf_like(2); /* puts context in front */
int error_recode(struct abx_error *err, enum abx_code code, const char *format, ...) printf_like(3); /* and a code */
int error_suggest(struct abx_error *err, const char *format, ...) printf_like(2);

const char *error_suggestion(const struct abx_error *err);

/* Find a code by its type ("QuotaExceededError") or its number ("E2002"). */
bool error_lookup(const char *name, enum abx_code *ret_code);
