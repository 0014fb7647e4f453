// The EPP/1 methods of an AgentBox provider. They call its CloudBackend: its Provider would set up AgentBox's own
// workspace, supervisor and relay in each sandbox.
import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { messageOf } from "../errors.mjs";
import { route } from "../wire.mjs";
import { Checkpoints } from "./checkpoints.mjs";
import { Files } from "./files.mjs";
import { capabilitiesOf, load, locate } from "./package.mjs";
import { Sandboxes } from "./sandboxes.mjs";
import { runCommand } from "./shell.mjs";
import { Terminals } from "./terminal.mjs";

/** @import { Writable } from "node:stream" */
/** @import { Dispatcher } from "../main.mjs" */
/** @import { Call, Json, Methods } from "../wire.mjs" */

const LIFETIME_MAX_S = 86400;
const WARDEN = fileURLToPath(new URL("warden.mjs", import.meta.url));
/** From before the package's variables are added. */
const ENVIRONMENT = { ...process.env };

/**
 * A shell waits for this process to end, however it does, and then becomes the warden.
 * @param {Json} orders
 */
function postWarden(orders) {
  const argv = ["-c", 'read -r never; exec "$@"', "sh", process.execPath, WARDEN];
  const warden = spawn("/bin/sh", argv, {
    env: ENVIRONMENT,
    detached: true,
    stdio: ["pipe", "ignore", "ignore", "pipe"],
  });
  /** @type {Writable} */ (warden.stdio[3]).end(JSON.stringify(orders));
  return warden;
}

/** @param {Json} module */
async function ownChecks(module) {
  try {
    /** @type {Json[]} */
    const rows = await module.doctorChecks();
    return rows.map(({ label, status, detail, hint }) => {
      const fix = hint ?? (status === "fail" ? "See the package's own manual." : undefined);
      return { check: label, status, detail, fix };
    });
  } catch (error) {
    return [{ check: "own checks", status: "warn", detail: `doctorChecks failed: ${messageOf(error)}` }];
  }
}

/** @param {Json} backend @param {Json} record @param {Json} params @param {Call} call */
function exec(backend, record, { cmd, args, env, cwd, user, timeout }, call) {
  const command = {
    argv: [cmd, ...args],
    env: { ...record.envs, ...env },
    cwd,
    user: user || undefined,
    timeout: timeout || LIFETIME_MAX_S,
  };
  return call.emit({}, async (write) => ({ exit_code: await runCommand(backend, record.handle, command, write) }));
}

/**
 * @param {string} folder @param {Json} initialization
 * @returns {Promise<Dispatcher>}
 */
export async function start(folder, initialization) {
  const path = locate(folder);
  const { facts, module, variables } = await load(path, initialization);
  const sandboxes = new Sandboxes(module.backend, initialization.config, variables);
  const checkpoints = new Checkpoints(module, sandboxes);
  const files = new Files(module.backend);
  const terminals = new Terminals(module);
  const where = { check: "package", status: "info", detail: `${facts.name} ${facts.version}, unchecked in ${path}` };
  // Any record may turn out to be this account's, and the host may end before it knows.
  let warden = sandboxes.shelf.all().some(({ expired }) => !expired) ? postWarden({ path, initialization }) : undefined;
  let adopting = true;
  sandboxes.adopt().then(() => (adopting = false));

  /** @param {Json} params */
  async function create(params) {
    warden ??= postWarden({ path, initialization });
    return sandboxes.create(params, params.checkpoint && (await checkpoints.find(params.checkpoint)));
  }

  async function shutdown() {
    if (!adopting && sandboxes.live().length === 0) warden?.kill();
    await terminals.closeAll();
  }

  /**
   * @param {(record: Json, params: Json, call: Call) => Promise<unknown>} work
   * @returns {Methods[string]}
   */
  const onSandbox = (work) => (params, call) =>
    sandboxes.use(params.sandbox_id, (record) => work(record, params, call));

  /** @type {Methods} */
  const methods = {
    shutdown,
    "provider.doctor": async () => ({ checks: [where, ...(await ownChecks(module))] }),
    "sandbox.create": create,
    "sandbox.get": ({ sandbox_id }) => sandboxes.get(sandbox_id),
    "sandbox.list": async () => ({ sandboxes: await sandboxes.list() }),
    "sandbox.kill": ({ sandbox_id }) => sandboxes.kill(sandbox_id),
    "sandbox.set_timeout": onSandbox((record, { timeout }) => sandboxes.setTimeout(record, timeout)),
    "sandbox.pause": onSandbox((record) => sandboxes.pause(record)),
    "sandbox.resume": onSandbox((record) => sandboxes.resume(record)),
    "ports.url": onSandbox((record, { port }) => sandboxes.portUrl(record, port)),
    "exec.pipe": onSandbox((record, params, call) => exec(module.backend, record, params, call)),
    "files.download": onSandbox(files.download.bind(files)),
    "files.upload": onSandbox(files.upload.bind(files)),
    "files.stat": onSandbox(files.stat.bind(files)),
    "files.list": onSandbox(files.list.bind(files)),
    "files.mkdir": onSandbox(files.mkdir.bind(files)),
    "files.move": onSandbox(files.move.bind(files)),
    "files.remove": onSandbox(files.remove.bind(files)),
    "pty.open": onSandbox(terminals.open.bind(terminals)),
    "pty.write": (params) => terminals.write(params),
    "pty.resize": (params) => terminals.resize(params),
    "pty.close": (params) => terminals.close(params),
    "checkpoint.create": onSandbox((record, { tag }) => checkpoints.create(record, tag)),
    "checkpoint.list": () => checkpoints.list(),
    "checkpoint.delete": ({ ref }) => checkpoints.delete(ref),
  };

  const { operation_contract_version, operations } = initialization.manifest;
  return {
    ...capabilitiesOf(module),
    operation_contract_version,
    operations,
    dispatch: (method, params, call) => route(methods, method, params, call),
  };
}
