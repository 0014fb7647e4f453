// The host of JavaScript plugins. Its argument is the provider's folder.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { route, serve } from "./wire.mjs";

/** @import { Call, Json } from "./wire.mjs" */

/**
 * What each kind of plugin is made into: the members of its handshake, and its methods.
 * @typedef {object} Dispatcher
 * @property {string[]} [features]
 * @property {string[]} extensions
 * @property {number} [operation_contract_version]
 * @property {Json} [operations]
 * @property {(method: string, params: Json, call: Call) => unknown} dispatch
 */

const folder = process.argv[2];
/** @type {Dispatcher} */
let plugin;

/** @param {Json} params */
async function initialize(params) {
  const { start } = existsSync(join(folder, "agentbox.json"))
    ? await import("./agentbox/provider.mjs")
    : await import("./module.mjs");
  plugin = await start(folder, params);
  return { ...plugin, protocol: "epp/1", extensions: ["concurrent", "doctor", ...plugin.extensions] };
}

/** @param {Call} call */
async function doctor(call) {
  const node = { check: "node", status: "ok", detail: `${process.version}, at ${process.execPath}` };
  if (!plugin.extensions.includes("doctor")) return { checks: [node] };
  return { checks: [node, .../** @type {Json} */ (await plugin.dispatch("provider.doctor", {}, call)).checks] };
}

// A promise that a plugin forgot must not take down a create that is under way.
process.on("unhandledRejection", (reason) => console.error(reason));

serve(async (method, params, call) => {
  if (method === "initialize") return initialize(params);
  if (method === "$/ping") return {};
  if (method === "provider.doctor") return doctor(call);
  if (!method.startsWith("package.")) return plugin.dispatch(method, params, call);

  // The CLI makes these calls, each to a host of its own.
  const { packageMethods } = await import("./agentbox/package.mjs");
  return route(packageMethods(folder), method, params, call);
});
