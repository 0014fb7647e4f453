// A provider to start from, in plain EPP/1. A sandbox is a folder, and commands run on this machine with no isolation.
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { constants } from "node:os";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";

/** @typedef {Record<string, any>} Json */

// The working directory is the provider's data folder. State lives there, since this process may be restarted.
const SANDBOXES = "sandboxes";
const WATCHDOG = process.argv[2];
// An answer is one line of at most 8 MiB.
const FILE_MAX = 5 << 20;
const OUTPUT_MAX = 2 << 20;

/** Throw it to answer with an error. */
class Failure extends Error {
  /** @param {number} code @param {string} message @param {string} [sdkCode] */
  constructor(code, message, sdkCode) {
    super(message);
    this.error = { code, message, data: { sdk_code: sdkCode } };
  }
}

/** Ids sort by age. */
const newId = () => Date.now().toString(16) + randomBytes(8).toString("hex");
/** @param {string} id */
const isId = (id) => /^[0-9a-f]+$/.test(id);

/**
 * Kill each process that has this in its environment, which even a child in a new session inherits.
 * @param {string} mark
 */
function killMarked(mark) {
  for (const pid of fs.readdirSync("/proc").filter(Number)) {
    try {
      if (fs.readFileSync(`/proc/${pid}/environ`).includes(`${mark}\0`)) process.kill(Number(pid), "SIGKILL");
    } catch {
      // It has ended, or is someone else's.
    }
  }
}

/** @param {string} path @param {string | Buffer} content */
function writeAtomically(path, content) {
  const draft = join(dirname(path), `.draft-${newId()}`);
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(draft, content, { mode: fs.statSync(path, { throwIfNoEntry: false })?.mode });
  fs.renameSync(draft, path);
}

/** @param {Json} record @param {number} timeout */
function save(record, timeout) {
  record.expires_at = new Date(Date.now() + timeout * 1000);
  writeAtomically(join(SANDBOXES, record.sandbox_id, "record.json"), JSON.stringify(record));
  writeAtomically(join(SANDBOXES, record.sandbox_id, "expires_at"), record.expires_at.toISOString());
  return record;
}

/**
 * @param {string} id
 * @returns {Json}
 */
function load(id) {
  const path = join(SANDBOXES, id, "record.json");
  if (!isId(id) || !fs.existsSync(path)) throw new Failure(-32002, `the sandbox ${id} does not exist`, "E2009");
  const record = JSON.parse(fs.readFileSync(path, "utf8"));
  if (Date.parse(record.expires_at) > Date.now()) return record;
  throw new Failure(-32002, `the sandbox ${id} expired`, "E2009");
}

/**
 * The sandbox's folder is both its root and its working directory.
 * @param {Json} params @param {string} path
 */
const locate = (params, path = params.path) => join(SANDBOXES, load(params.sandbox_id).sandbox_id, "root", join("/", path));

/** @param {Json} params @param {string} path */
function describe(params, path) {
  const info = fs.lstatSync(locate(params, path));
  return { name: basename(path), path, type: info.isDirectory() ? "directory" : "file", size: info.size };
}

/** A nameless file for output, so that a background job can neither hold the call open nor be cut off. */
function openSpool() {
  const path = `output-${newId()}`;
  const fd = fs.openSync(path, "a+");
  fs.unlinkSync(path);
  return fd;
}

/** @param {Json} params */
async function run(params) {
  if (params.user) throw new Failure(-32003, 'this provider cannot honour "user"');
  const cwd = fs.realpathSync(locate(params, params.cwd));
  const marks = { EXAMPLE_SANDBOX: params.sandbox_id, EXAMPLE_RUN: newId() };
  const env = { PATH: process.env.PATH, ...load(params.sandbox_id).envs, ...params.env, ...marks };
  const spools = [openSpool(), openSpool()];
  let timer;
  try {
    // Through the shell, a missing program is exit code 127.
    const argv = ["-c", 'exec "$@"', "sh", params.cmd, ...params.args];
    const child = spawn("/bin/sh", argv, { cwd, env, stdio: ["ignore", ...spools], detached: true });
    timer = setTimeout(() => {
      child.kill("SIGKILL");
      killMarked(`EXAMPLE_RUN=${marks.EXAMPLE_RUN}`);
    }, params.timeout * 1000);
    const [code, signal] = /** @type {[number | null, NodeJS.Signals]} */ (await once(child, "exit"));
    if (child.killed) throw new Failure(-32000, "the command timed out", "E3001");
    const [out, err] = spools.map((fd) => {
      const block = Buffer.alloc(Math.min(fs.fstatSync(fd).size, OUTPUT_MAX));
      return block.subarray(0, fs.readSync(fd, block, 0, block.length, 0));
    });
    const truncated = spools.some((fd) => fs.fstatSync(fd).size > OUTPUT_MAX);
    const exitCode = code ?? 128 + constants.signals[signal];
    return { exit_code: exitCode, truncated, ...asOutput("stdout", out), ...asOutput("stderr", err) };
  } finally {
    clearTimeout(timer);
    spools.forEach((fd) => fs.closeSync(fd));
  }
}

/**
 * Text goes as it is. Other bytes go as base64, which keeps them exact and cannot swell sixfold as escapes do.
 * @param {string} name @param {Buffer} bytes
 */
function asOutput(name, bytes) {
  const text = bytes.toString();
  const plain = Buffer.from(text).equals(bytes) && JSON.stringify(text).length < OUTPUT_MAX * 1.3;
  return plain ? { [name]: text } : { [name]: text.slice(0, 4096), [`${name}_b64`]: bytes.toString("base64") };
}

const operations = [
  "sandbox.create", "sandbox.get", "sandbox.list", "sandbox.delete", "sandbox.timeout", "exec.run",
  "files.read", "files.write", "files.list", "files.stat", "files.remove", "files.move",
];

/** @type {Record<string, (params: Json) => unknown>} */
const methods = {
  initialize: () => ({
    protocol: "epp/1",
    extensions: ["concurrent"],
    operation_contract_version: 1,
    operations: { cli: operations, python: operations },
    workflow_inputs: ["managed"],
    startup_modes: ["exec", "none"],
  }),
  shutdown: () => {},
  "sandbox.create": ({ template, metadata, envs, timeout, ...rest }) => {
    const limit = ["cpu", "memory", "disk", "gpu"].find((name) => rest[name]);
    if (limit) throw new Failure(-32003, `this provider cannot honour "${limit}"`);
    if (template !== "base") throw new Failure(-32002, 'the only template is "base"', "E2001");
    const id = newId();
    fs.mkdirSync(join(SANDBOXES, id, "root"), { recursive: true });
    const record = save({ sandbox_id: id, template, metadata, envs, created_at: new Date() }, timeout);
    execFileSync("sh", [WATCHDOG, id], { stdio: "ignore" });
    return record;
  },
  "sandbox.get": (params) => load(params.sandbox_id),
  "sandbox.list": () => ({
    sandboxes: fs.readdirSync(SANDBOXES).flatMap((id) => {
      try {
        return load(id);
      } catch (error) {
        if (error instanceof Failure) return [];
        throw error;
      }
    }),
  }),
  "sandbox.kill": ({ sandbox_id: id }) => {
    if (!isId(id)) return;
    killMarked(`EXAMPLE_SANDBOX=${id}`);
    fs.rmSync(join(SANDBOXES, id), { recursive: true, force: true });
  },
  "sandbox.set_timeout": (params) => save(load(params.sandbox_id), params.timeout),
  "exec.run": run,
  "files.read": (params) => {
    if (fs.statSync(locate(params)).size > FILE_MAX) throw new Failure(-32006, "the file is too large for plain EPP/1");
    return { content_b64: fs.readFileSync(locate(params), "base64") };
  },
  "files.write": (params) => writeAtomically(locate(params), Buffer.from(params.content_b64, "base64")),
  "files.stat": (params) => describe(params, params.path),
  "files.list": (params) => ({
    entries: fs.readdirSync(locate(params)).map((name) => describe(params, join(params.path, name))),
  }),
  "files.mkdir": (params) => void fs.mkdirSync(locate(params), { recursive: true }),
  "files.move": (params) => fs.renameSync(locate(params, params.source), locate(params, params.destination)),
  "files.remove": (params) => fs.rmSync(locate(params), { recursive: true }),
};

/** @param {Json} request */
async function outcome({ method, params }) {
  try {
    if (!Object.hasOwn(methods, method)) throw new Failure(-32601, "unknown method");
    return { result: (await methods[method](params)) ?? {} };
  } catch (error) {
    if (error instanceof Failure) return { error: error.error };
    const { code, message } = /** @type {NodeJS.ErrnoException} */ (error);
    return { error: (code === "ENOENT" ? new Failure(-32002, message, "E4001") : new Failure(-32000, message)).error };
  }
}

fs.mkdirSync(SANDBOXES, { recursive: true });
createInterface({ input: process.stdin })
  .on("line", async (line) => {
    const request = JSON.parse(line);
    if ("id" in request) console.log(JSON.stringify({ jsonrpc: "2.0", id: request.id, ...(await outcome(request)) }));
  })
  .on("close", () => process.exit());
