// An AgentBox package: its version gate, its import, and the calls that the CLI makes about it.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Failure, messageOf, unsupported } from "../errors.mjs";

/** @import { Json, Methods } from "../wire.mjs" */

const API_VERSIONS = [1, 2];
const EXPORT_KEYS = [".", "node-addons", "node", "import", "default"];
const BACKEND_METHODS = [
  "provision",
  "get",
  "start",
  "stop",
  "pause",
  "resume",
  "destroy",
  "state",
  "exec",
  "uploadFile",
  "downloadFile",
  "listFiles",
  "previewUrl",
];

/** @param {string} path */
function readJson(path) {
  try {
    return JSON.parse(readFileSync(path, "utf8").replace(/^\uFEFF/, ""));
  } catch (error) {
    const suggestion = "Install the package, and run `abx plugin add` for it again.";
    throw new Failure("ProviderInstallError", `cannot read ${path}: ${messageOf(error)}`, suggestion);
  }
}

/** @param {string} name @param {unknown} version */
function checkVersion(name, version) {
  if (API_VERSIONS.includes(/** @type {number} */ (version))) return;
  const message = `${name} is for version ${JSON.stringify(version)} of AgentBox's provider API`;
  throw new Failure("ProviderVersionError", `${message}, and abx hosts ${API_VERSIONS.join(" and ")}`);
}

/**
 * As Node.js does, take the first key that applies and leads to a file, in the package's order.
 * @param {any} target a value under "exports"
 * @returns {string | undefined}
 */
function chooseExport(target) {
  if (typeof target === "string" || !target) return target ?? undefined;
  return Object.entries(target)
    .filter(([key]) => Array.isArray(target) || EXPORT_KEYS.includes(key))
    .map(([, value]) => chooseExport(value))
    .find(Boolean);
}

/**
 * What package.json says, if it passes the gate. None of the package runs.
 * @param {string} path
 */
function inspect(path) {
  const { name, version, description, agentbox, exports, module, main } = readJson(join(path, "package.json"));
  if (typeof name !== "string") throw new Failure("ProviderInstallError", `${path}/package.json has no name`);

  const apiVersion = agentbox?.providerApiVersion;
  if (apiVersion !== undefined) checkVersion(name, apiVersion);
  const entry = join(path, chooseExport(exports) ?? main ?? module ?? "index.js");
  return { name, version: version ?? "0.0.0", description, api_version: apiVersion, entry };
}

/**
 * @param {string} path
 * @returns {Promise<{ facts: Json, modules: Json[] }>}
 */
async function importPackage(path) {
  const facts = inspect(path);
  let exported;
  try {
    // "main" may leave out the extension, or name a folder.
    const namespace = await import(pathToFileURL(createRequire(import.meta.url).resolve(facts.entry)).href);
    exported = { ...namespace.default, ...namespace };
  } catch (error) {
    const message = `cannot import ${facts.name}: ${messageOf(error).split("\nRequire stack")[0]}`;
    throw new Failure(
      "ProviderInstallError",
      message,
      "See that it is built, and that its dependencies are installed.",
    );
  }
  checkVersion(facts.name, facts.api_version ?? exported.apiVersion ?? exported.SDK_API_VERSION ?? 1);

  const modules = exported.providerModules ?? [exported.providerModule];
  if (Array.isArray(modules) && modules.length > 0 && modules.every((one) => typeof one?.provider?.name === "string")) {
    return { facts, modules };
  }
  throw new Failure("ProviderInstallError", `${facts.name} exports no providerModule or providerModules`);
}

/** @param {Json} module */
function checkBackend({ provider, backend }) {
  const lacking = BACKEND_METHODS.find((name) => typeof backend?.[name] !== "function");
  if (!lacking) return;
  const message = `the provider ${provider.name} has no ${backend ? `backend.${lacking}` : "backend"}`;
  throw new Failure("ProviderInstallError", message, "abx hosts only providers that export their CloudBackend.");
}

/**
 * Where the package is that a provider's folder stands for.
 * @param {string} folder
 * @returns {string}
 */
export function locate(folder) {
  const { format, path } = readJson(join(folder, "agentbox.json"));
  if (format !== 1) throw new Failure("ProviderVersionError", `${folder}/agentbox.json is from a later abx`);
  return path;
}

/**
 * A provider's module, imported with the variables that its settings fill.
 * @param {string} path @param {Json} params
 */
export async function load(path, { manifest, config }) {
  /** @type {Record<string, string>} */
  const variables = {};
  for (const [key, { env }] of Object.entries(manifest.config.fields)) {
    if (env && key in config) variables[env[0]] = config[key];
  }
  Object.assign(process.env, variables);

  const { facts, modules } = await importPackage(path);
  const module = modules.find(({ provider }) => provider.name === manifest.provider.id);
  if (!module)
    throw new Failure("ProviderInstallError", `${facts.name} no longer has the provider ${manifest.provider.id}`);
  checkBackend(module);
  return { facts, module, variables };
}

/**
 * createCloudProvider gives every provider these members. Its own are known by the refusal in them.
 * @param {unknown} member @param {string} refusal
 */
const isOverridden = (member, refusal) => typeof member === "function" && !String(member).includes(refusal);

/**
 * What the optional members add up to.
 * @param {Json} module
 */
export function capabilitiesOf({ provider, backend }) {
  const features = ["sandbox.lifecycle", "sandbox.pause", "exec.run", "files.rw", "ports.url"];
  const extensions = ["doctor", "exec.pipe", "files.pipe"];
  if (backend.renewTimeout) features.push("sandbox.timeout");
  if (backend.attachArgv || isOverridden(provider.buildAttach, "does not implement attachArgv")) features.push("pty");
  if (
    backend.createSnapshot ? backend.deleteSnapshot : isOverridden(provider.checkpoint?.create, "support snapshots")
  ) {
    extensions.push("checkpoints");
  }
  return { features, extensions };
}

/** The options that go into a request to provision, by their names there. */
export const OPTIONS = {
  location: { key: "region", description: "Its data centre or region" },
  size: { key: "size", description: "The machine, in the backend's own terms" },
  project: { key: "project", description: "The backend's project" },
  sandboxClass: { key: "sandbox_class", description: "The backend's class of sandbox" },
  host: { key: "host", description: "The machine that runs the sandboxes" },
  networkPolicy: { key: "network_policy", description: "allow-all, deny-all or domains, if the backend enforces it" },
  inbound: { key: "inbound", description: "locked, open or address ranges, if the backend enforces it" },
  exposePorts: { key: "ports", description: "Ports that will need a URL", type: "csv" },
};

/** @param {Json} facts @param {Json} module @param {Json} terms */
function manifestOf(facts, module, { variables, passthrough }) {
  const { features, extensions } = capabilitiesOf(module);
  const operations = [
    ...["create", "get", "list", "delete", "pause", "resume"].map((verb) => `sandbox.${verb}`),
    ...["read", "write", "list", "stat", "remove", "move"].map((verb) => `files.${verb}`),
    ...features.filter((feature) => feature === "sandbox.timeout" || feature === "exec.run"),
    "ports.resolve",
  ];
  /** @type {Json} */
  const fields = Object.fromEntries(Object.values(OPTIONS).map(({ key, ...field }) => [key, field]));
  for (const name of variables) {
    fields[name.toLowerCase()] = { env: [name], secret: /KEY|TOKEN|SECRET|PASS|CREDENTIAL/i.test(name) };
  }
  return {
    manifest_version: 1,
    operation_contract_version: 1,
    provider: { id: module.provider.name, name: facts.name, version: facts.version, description: facts.description },
    // A cloud may take minutes to provision. The entry is never read.
    runtime: { kind: "node", entry: "none.mjs", startup_timeout_ms: 30000, call_timeout_ms: 900000 },
    features: { supported: features },
    extensions: { supported: extensions },
    operations: { cli: operations, python: operations },
    workflow: { inputs: ["managed"], startups: ["exec", "none"] },
    security: { env_passthrough: passthrough, filesystem: ["any"], spawns_processes: true },
    config: { fields },
  };
}

/** @param {Json} module @param {Json} params */
async function prepare({ provider }, { config, force }) {
  const options = { force, size: config.size, location: config.region, onLog: console.error };
  try {
    return { ref: (await provider.prepare(options))?.snapshotName };
  } catch (error) {
    if (!messageOf(error).includes("shared runtime asset")) throw error;
    throw unsupported(
      `preparing ${provider.name} needs AgentBox's own runtime assets, which abx does not have`,
      `Run \`agentbox prepare --provider ${provider.name}\` once; the package then uses that base under abx too.`,
    );
  }
}

/**
 * For the first two, the folder is the package's; for the others, the provider's.
 * @param {string} folder
 * @returns {Methods}
 */
export const packageMethods = (folder) => ({
  "package.inspect": () => inspect(folder),
  async "package.describe"(terms) {
    const { facts, modules } = await importPackage(folder);
    modules.forEach(checkBackend);
    const providers = modules.map((module) => ({
      manifest: manifestOf(facts, module, terms),
      logs_in: Boolean(module.ensureCredentials),
      prepares: Boolean(module.provider.prepare),
    }));
    return { providers };
  },
  "package.login": async (params) => void (await (await load(locate(folder), params)).module.ensureCredentials?.()),
  "package.prepare": async (params) => prepare((await load(locate(folder), params)).module, params),
});
