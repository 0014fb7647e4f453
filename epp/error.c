#include "epp/error.h"

#include <stdarg.h>
#include <stdio.h>

#define REPORT_TO_AUTHOR "This is a fault in the provider: report it to its author. The next call starts it afresh."
#define CHECK_CREDENTIALS "Check the credentials in this provider's connection."

const struct error_kind error_kinds[ABX_CODE_COUNT] = {
	[ABX_INTERNAL] = { "E0000", "SandboxError", 500, -32000, 1, "See engine.log in the abx home folder." },
	[ABX_BAD_VALUE] = { "E0000", "ValueError", 400, -32006, 1, "Correct the value and try again." },
	[ABX_NO_ROUTE] = { "E0000", "NotFound", 404, -32601, 1,
	    "Check the method and the path. Every path starts with /v1 and has no trailing slash." },
	[ABX_TOO_LARGE] = { "E0000", "PayloadTooLarge", 413, -32006, 1,
	    "Send large data as a file, which has no limit." },
	[ABX_AUTHENTICATION] = { "E1000", "AuthenticationError", 401, -32001, 3, CHECK_CREDENTIALS },
	[ABX_BAD_KEY] = { "E1001", "InvalidAPIKeyError", 401, -32001, 3, CHECK_CREDENTIALS },
	[ABX_TOKEN_EXPIRED] = { "E1002", "TokenExpiredError", 401, -32001, 3, CHECK_CREDENTIALS },
	[ABX_BAD_CREDENTIALS] = { "E1003", "InvalidCredentialsError", 401, -32001, 3, CHECK_CREDENTIALS },
	[ABX_TOKEN_EXCHANGE] = { "E1004", "TokenExchangeError", 401, -32001, 3, CHECK_CREDENTIALS },
	[ABX_CREATION] = { "E2000", "SandboxCreationError", 400, -32000, 1, "Remove the cause and create it again." },
	[ABX_NO_TEMPLATE] = { "E2001", "TemplateNotFoundError", 404, -32002, 4, "Check the template's name." },
	[ABX_QUOTA] = { "E2002", "QuotaExceededError", 429, -32004, 6,
	    "Kill sandboxes that you no longer need, or wait." },
	[ABX_NO_REGION] = { "E2003", "RegionUnavailableError", 400, -32000, 1, "Choose another region." },
	[ABX_NO_SANDBOX] = { "E2009", "SandboxNotFoundError", 404, -32002, 4,
	    "Run `abx sandbox list` to see the live sandboxes, or create a new one." },
	[ABX_EXECUTION] = { "E3000", "ExecutionError", 500, -32000, 1, "Check the sandbox's state and try again." },
	[ABX_COMMAND_TIMEOUT] = { "E3001", "CommandTimeoutError", 500, -32000, 5, "Give it a longer timeout." },
	[ABX_PROCESS] = { "E3002", "ProcessError", 500, -32000, 1, "List the sandbox's processes to see what runs." },
	[ABX_CODE_EXECUTION] = { "E3003", "CodeExecutionError", 500, -32000, 1, "Restart the context and try again." },
	[ABX_FILE] = { "E4000", "FileOperationError", 500, -32000, 1, "Check that the disk has room, and try again." },
	[ABX_BAD_PATH] = { "E4000", "FileOperationError", 400, -32006, 1, "Check the path and what it names." },
	[ABX_NO_FILE] = { "E4001", "FileNotFoundError_", 404, -32002, 4, "Check the path, or list its folder." },
	[ABX_PERMISSION] = { "E4002", "PermissionDeniedError", 500, -32000, 1,
	    "Check the path's owner and mode, or use a folder that you may write to." },
	[ABX_NETWORK] = { "E5000", "NetworkError", 500, -32000, 1, "Check the network and the provider's endpoint." },
	[ABX_CONNECTION] = { "E5001", "ConnectionError_", 500, -32000, 1,
	    "Check that the other side runs, and try again." },
	[ABX_PROVIDER] = { "E8000", "ProviderError", 500, -32000, 1,
	    "The message is the provider's own: see its manual." },
	[ABX_NO_PROVIDER] = { "E8001", "ProviderNotFoundError", 404, -32002, 4,
	    "Run `abx provider list` to see the providers, or add one with `abx provider install`." },
	[ABX_CONFIG] = { "E8002", "ProviderConfigError", 400, -32006, 2, "Correct the provider's options." },
	[ABX_CONFLICT] = { "E8003", "ProviderConflictError", 500, -32000, 1, "Pass --force to replace it." },
	[ABX_UNSUPPORTED] = { "E8004", "ProviderFeatureNotSupportedError", 501, -32003, 1,
	    "Run `abx provider list` to see what each provider supports." },
	[ABX_NO_RESOURCE] = { "E8005", "ProviderResourceNotFoundError", 404, -32002, 4, "Check its name or id." },
	[ABX_INSTALL] = { "E8010", "ProviderInstallError", 500, -32000, 1, "Remove the cause and install it again." },
	[ABX_INTEGRITY] = { "E8011", "ProviderIntegrityError", 500, -32000, 1,
	    "Install it again with `abx provider install --force`, or with --link while you work on it." },
	[ABX_TRUST] = { "E8012", "ProviderTrustError", 400, -32006, 2, "Confirm with --yes." },
	[ABX_VERSION] = { "E8013", "ProviderVersionError", 500, -32000, 1, "Upgrade the provider or abx." },
	[ABX_MANIFEST] = { "E8014", "ProviderManifestError", 500, -32000, 1,
	    "Correct the provider's abx-provider.toml." },
	[ABX_PROTOCOL] = { "E8020", "ProviderProtocolError", 500, -32603, 1, REPORT_TO_AUTHOR },
	[ABX_PROVIDER_DIED] = { "E8021", "ProviderProcessError", 500, -32000, 1,
	    "The next call starts the provider again. Check whether this one took effect before you repeat it." },
	[ABX_PROVIDER_TIMEOUT] = { "E8022", "ProviderTimeoutError", 500, -32005, 5,
	    "The call may still take effect: check before you repeat it. A provider that stays silent is restarted." },
	[ABX_MISMATCH] = { "E8030", "ProviderMismatchError", 400, -32006, 2, "Name one provider, in one place." },
};

__attribute__((format(printf, 3, 0), nonnull(1))) static void
compose(struct abx_error *err, const char *cause, const char *format, va_list args)
{
	char text[sizeof(err->msg)];

	vsnprintf(text, sizeof(text), format, args);
	if (cause != NULL) {
		/* The cause matters most, so a long context gives way to it. */
		size_t cause_len = strnlen(cause, sizeof(text) * 3 / 4);
		size_t len = min_size(strlen(text), sizeof(text) - cause_len - 3);

		snprintf(text + len, sizeof(text) - len, ": %.*s", (int)cause_len, cause);
	}
	memcpy(err->msg, text, strlen(text) + 1);
}

#define COMPOSE(err, cause, format) \
	do { \
		va_list args; \
		va_start(args, format); \
		compose(err, cause, format, args); \
		va_end(args); \
	} while (0)

static int
classify(struct abx_error *err, enum abx_code code)
{
	err->code = code;
	err->suggestion[0] = '\0';
	return -1;
}

int
error_set(struct abx_error *err, enum abx_code code, const char *format, ...)
{
	COMPOSE(err, NULL, format);
	return classify(err, code);
}

int
error_errno(struct abx_error *err, enum abx_code code, const char *format, ...)
{
	int cause = errno;

	COMPOSE(err, strerror(cause), format);
	errno = cause;
	return classify(err, code);
}

int
error_file(struct abx_error *err, const char *format, ...)
{
	int cause = errno;

	COMPOSE(err, strerror(cause), format);
	switch (cause) {
	case ENOENT:
	case ENOTDIR:
		return classify(err, ABX_NO_FILE);
	case EACCES:
	case EPERM:
	case EROFS:
		return classify(err, ABX_PERMISSION);
	case EISDIR:
	case EEXIST:
	case ENOTEMPTY:
	case ENAMETOOLONG:
	case ELOOP:
	case EINVAL:
	case EBUSY:
	case EXDEV:
		return classify(err, ABX_BAD_PATH);
	default:
		return classify(err, ABX_FILE);
	}
}

int
error_wrap(struct abx_error *err, const char *format, ...)
{
	COMPOSE(err, err->msg, format);
	return -1;
}

int
error_recode(struct abx_error *err, enum abx_code code, const char *format, ...)
{
	COMPOSE(err, err->msg, format);
	return classify(err, code);
}

int
error_suggest(struct abx_error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(err->suggestion, sizeof(err->suggestion), format, args);
	va_end(args);
	return -1;
}

const char *
error_suggestion(const struct abx_error *err)
{
	return is_set(err->suggestion) ? err->suggestion : error_kinds[err->code].suggestion;
}

bool
error_lookup(const char *name, enum abx_code *ret_code)
{
	for (enum abx_code code = 0; code < ABX_CODE_COUNT; code++) {
		if (streq(name, error_kinds[code].type) || streq(name, error_kinds[code].code)) {
			*ret_code = code;
			return true;
		}
	}
	return false;
}
