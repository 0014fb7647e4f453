// A node/1 module: the kit and the context that it is given, and its dispatcher if it brings one.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Failure, unsupported } from "./errors.mjs";
import { bridge } from "./protocols.mjs";
import { Call, notify } from "./wire.mjs";

/** @import { Dispatcher } from "./main.mjs" */
/** @import { Json } from "./wire.mjs" */

/** The member of an infrastructure under which kit.epp.infra leaves the dispatcher. */
const DISPATCHER = Symbol("dispatcher");
/** A dispatcher is not told a call's id, which the extensions with pipes need. */
const PIPELESS = ["doctor", "checkpoints", "sandbox.fork", "templates", "prune"];

/** A module may call this, construct it or extend it. */
function needsE2bClient() {
  throw unsupported(
    'this plugin needs the JavaScript E2B client of the Node.js tool; abx has that client only as the kind "rest"',
    'Replace the module with a manifest of the kind "rest", which names the service\'s endpoint.',
  );
}

const errors = {
  InvalidAPIKeyError: class extends Failure {
    /** @param {string} message @param {Json} [options] */
    constructor(message, options) {
      super("InvalidAPIKeyError", message, options?.suggestion);
    }
  },
  ProviderConfigError: class extends Failure {
    /** @param {string} message @param {Json} [options] */
    constructor(message, options) {
      super("ProviderConfigError", message, options?.suggestion);
    }
  },
  ProviderFeatureNotSupportedError: class extends Failure {
    /** @param {string} provider @param {string} feature @param {Json} [options] */
    constructor(provider, feature, options) {
      const message = options?.message || `the provider ${provider} does not support ${feature}`;
      super("ProviderFeatureNotSupportedError", message, options?.suggestion);
    }
  },
};

/** @param {(options: Json) => Json} factory @param {Json} initialization */
async function startDispatcher(factory, initialization) {
  const dispatcher = factory({ log: console.error });
  /** @type {Dispatcher["dispatch"]} */
  const dispatch = (method, params, call) =>
    dispatcher.dispatch(method, params, {
      signal: call.signal,
      notify,
      afterResponse: (/** @type {() => void} */ hook) => call.hooks.push(hook),
      // The end of the requests follows, and ends the host.
      shutdown() {},
    });
  const call = new Call(null, {});
  const handshake = /** @type {Json} */ (await dispatch("initialize", initialization, call));
  if (handshake?.protocol !== "epp/1") throw new Failure("ProviderVersionError", "its dispatcher does not speak epp/1");
  for (const hook of call.hooks) setImmediate(hook);

  const { operation_contract_version, operations, features } = handshake;
  const extensions = PIPELESS.filter((name) => handshake.extensions?.includes(name));
  return { operation_contract_version, operations, [DISPATCHER]: { features, extensions, dispatch } };
}

/** @param {Json} initialization */
const makeKit = (initialization) => ({
  hostVersion: initialization.host.version,
  errors,
  epp: {
    /** @param {Json} context @param {(options: Json) => Json} factory */
    infra: ({ options, core }, factory) => startDispatcher(factory, { ...initialization, config: options, core }),
  },
  SandboxProtocol: needsE2bClient,
  ProcessProtocol: needsE2bClient,
  FilesystemProtocol: needsE2bClient,
  CodeInterpreterProtocol: needsE2bClient,
  e2b: new Proxy({}, { get: () => needsE2bClient }),
});

/** @param {Record<string, string>} headers */
const fixedAuth = (headers) => ({ getHeaders: async () => headers, refresh: async () => {} });

/** @param {Json} manifest @param {Json} initialization */
function makeContext(manifest, { provider_id, config, core }) {
  const fields = manifest.config?.fields ?? {};
  return {
    id: provider_id,
    features: new Set(manifest.features.supported),
    operation_contract_version: manifest.operation_contract_version,
    operations: manifest.operations,
    options: config,
    core,
    secretKeys: Object.keys(fields).filter((key) => fields[key].secret),
    callTimeout: (manifest.runtime.call_timeout_ms ?? 60000) / 1000,
    http: needsE2bClient,
    headerKeyAuth: (/** @type {string} */ key, header = "X-API-Key") => fixedAuth({ [header]: key }),
    noAuth: () => fixedAuth({}),
  };
}

/** @param {string} folder @param {Json} manifest @param {Json} initialization */
async function buildInfra(folder, manifest, initialization) {
  const { entry } = manifest.runtime;
  const exported = await import(pathToFileURL(join(folder, entry)).href);
  const create = exported.create ?? exported.default;
  const plugin = typeof create === "function" ? await create(makeKit(initialization)) : undefined;
  if (typeof plugin?.buildInfra !== "function") {
    throw new Failure("ProviderProtocolError", `${entry} must export create(kit), which returns { buildInfra(ctx) }`);
  }

  const infra = await plugin.buildInfra(makeContext(manifest, initialization));
  const hasObjects = Object.keys(infra ?? {}).some((member) => member.endsWith("_protocol"));
  if (infra?.[DISPATCHER] ? !hasObjects : infra?.sandbox_protocol) return infra;
  throw new Failure(
    "ProviderProtocolError",
    "buildInfra must give either a sandbox_protocol or what kit.epp.infra gives",
  );
}

/**
 * @param {string} folder @param {Json} params
 * @returns {Promise<Dispatcher>}
 */
export async function start(folder, { manifest, ...initialization }) {
  const infra = await buildInfra(folder, manifest, initialization);
  /** @type {Dispatcher} */
  const inner = infra[DISPATCHER] ?? bridge(infra, manifest);
  return {
    ...inner,
    operation_contract_version: infra.operation_contract_version,
    operations: infra.operations,
    async dispatch(method, params, call) {
      if (method === "provider.commands.run" && infra.provider_commands) {
        return infra.provider_commands.run(params.command, params.input);
      }
      if (method === "shutdown") await infra.close?.();
      return inner.dispatch(method, params, call);
    },
  };
}
