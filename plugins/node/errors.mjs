// Errors as EPP/1 spells them.

/** The JSON-RPC code of each of abx's error types that the host raises. */
const RPC_CODES = {
  AuthenticationError: -32001,
  CommandTimeoutError: -32000,
  FileNotFoundError_: -32002,
  FileOperationError: -32000,
  InvalidAPIKeyError: -32001,
  NotFound: -32601,
  PermissionDeniedError: -32000,
  ProviderConfigError: -32006,
  ProviderError: -32000,
  ProviderFeatureNotSupportedError: -32003,
  ProviderInstallError: -32000,
  ProviderProtocolError: -32603,
  ProviderVersionError: -32000,
  QuotaExceededError: -32004,
  SandboxNotFoundError: -32002,
  TemplateNotFoundError: -32002,
};

export class Failure extends Error {
  /** @param {keyof typeof RPC_CODES} type @param {string} message @param {string} [suggestion] */
  constructor(type, message, suggestion) {
    super(message);
    this.code = RPC_CODES[type];
    this.data = { abx_type: type, suggestion };
  }
}

/** @param {string} message @param {string} [suggestion] */
export const unsupported = (message, suggestion) =>
  new Failure("ProviderFeatureNotSupportedError", message, suggestion);

/** @param {number} seconds */
export const timedOut = (seconds) => new Failure("CommandTimeoutError", `it ran past its timeout of ${seconds} s`);

/** @param {any} thrown */
export const messageOf = (thrown) => String(thrown?.message ?? thrown);

/**
 * The HTTP status that a vendor's SDK has put on an error, if any.
 * @param {any} thrown
 * @returns {unknown}
 */
export const statusOf = (thrown) => thrown?.status ?? thrown?.statusCode ?? thrown?.response?.status;

/**
 * A plugin may throw anything. A negative `code` is JSON-RPC's; other libraries number their errors from zero.
 * @param {any} thrown
 */
export function errorObject(thrown) {
  const message = messageOf(thrown);
  if (Number.isInteger(thrown?.code) && thrown.code < 0) return { code: thrown.code, message, data: thrown.data };

  const status = statusOf(thrown);
  if (status === 401 || status === 403) return { code: RPC_CODES.AuthenticationError, message };
  if (status === 429) return { code: RPC_CODES.QuotaExceededError, message };
  return { code: RPC_CODES.ProviderError, message };
}
