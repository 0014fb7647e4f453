// The JavaScript kernel. kernel.h describes what it reads and writes.
// It evaluates through the inspector, whose REPL mode has top-level await and lets a name be declared again.
"use strict";

const fs = require("node:fs");
const { Session } = require("node:inspector");
const { Socket } = require("node:net");
const { Writable } = require("node:stream");
const { inspect, types } = require("node:util");
const { Script } = require("node:vm");

/** @typedef {import("node:inspector").Runtime.EvaluateReturnType} Evaluation */

const CHANNEL_FD = 3;
const TEXT_MAX = 256 * 1024;
const INTERRUPTED = 130;
const UNSETTLED = 13; // as node exits when a top-level await can never end
// From the inspector's frame to the end of a stack, which inspect() may follow with the error's properties.
const KERNEL_FRAMES = /\n +at .*node:inspector[^]*?(?=( \{)?$(?!\n +at ))/gm;
const IMPORT = "$mport"; // as long as the keyword, so that columns stay right
const AsyncFunction = Object.getPrototypeOf(async () => {}).constructor;

/** A standard stream that never buffers, and whose descriptor each run replaces. */
class Output extends Writable {
  /** @param {number} fd */
  constructor(fd) {
    super();
    this.fd = fd;
  }

  /** Not through Writable, which an interrupt can leave waiting for ever on a write. @param {any[]} args */
  write(...args) {
    const done = typeof args.at(-1) === "function" ? args.pop() : undefined;
    const bytes = Buffer.from(args[0], args[1] ?? undefined);
    for (let written = 0; written < bytes.length; ) {
      try {
        written += fs.writeSync(this.fd, bytes, written);
      } catch (error) {
        // A child that shares the pipe may have made it non-blocking.
        if (Object(error).code !== "EAGAIN") throw error;
      }
    }
    if (done) process.nextTick(done);
    return true;
  }

  /** Later runs need the stream, so ending it only writes. @param {any[]} args */
  end(...args) {
    const done = typeof args.at(-1) === "function" ? args.pop() : undefined;
    if (args[0]) this.write(args[0], args[1]);
    process.nextTick(() => {
      this.emit("finish");
      done?.();
    });
    return this;
  }

  /** There is no dup2, but a new descriptor takes the lowest free number. @param {string} path */
  redirect(path) {
    fs.closeSync(this.fd);
    this.fd = fs.openSync(path, fs.constants.O_WRONLY);
  }
}

const stdout = new Output(1);
const stderr = new Output(2);
const channel = new Socket({ fd: CHANNEL_FD, allowHalfOpen: true });
const session = new Session();

/** The one place that both the inspector and this file can reach. @type {{ value?: unknown, start?: () => void }} */
const bridge = {};
const BRIDGE = 'globalThis[Symbol.for("abx")]';
const starter = new Script(`${BRIDGE}.start()`, { filename: "abx-kernel" });
let running = false;
let count = 0;

/** The value that the inspector describes. @param {import("node:inspector").Runtime.RemoteObject} remote */
function unwrap({ objectId, value, unserializableValue }) {
  if (objectId === undefined && unserializableValue === undefined) return value;
  session.post("Runtime.evaluate", { expression: BRIDGE, objectGroup: "run" }, (_error, { result }) =>
    session.post("Runtime.callFunctionOn", {
      objectId: result.objectId,
      functionDeclaration: "function (value) { this.value = value; }",
      arguments: [{ objectId, unserializableValue }],
    }),
  );
  const unwrapped = bridge.value;
  bridge.value = undefined;
  return unwrapped;
}

/** @param {unknown} error */
function explain(error) {
  const text = types.isNativeError(error) ? inspect(error).replace(KERNEL_FRAMES, "") : `Uncaught ${inspect(error)}`;
  return `${text.trimEnd()}\n`;
}

/** @param {unknown} error */
function report(error) {
  stderr.write(explain(error));
  process.exitCode = 1;
}

/** Report in an output file instead, if one can be written. @param {unknown} error */
function saveError(error) {
  try {
    const { name, message } = types.isNativeError(error) ? error : { name: "Error", message: inspect(error) };
    const content = Buffer.from(JSON.stringify({ name: `${name}`, value: `${message}`, traceback: explain(error) }));
    const path = `${fs.mkdtempSync(`${require("node:os").tmpdir()}/abx-figures-`)}/error.json`;
    fs.writeFileSync(path, content);
    process.exitCode = 1;
    return [{ name: "error.json", path, size: content.length, mime_type: "application/json" }];
  } catch {
    return void report(error);
  }
}

/** @param {string} name @param {ImportCallOptions} [options] */
const importModule = (name, options) => import(name, options);

/** @param {string} code */
function parses(code) {
  try {
    return Boolean(AsyncFunction(code));
  } catch {
    return false;
  }
}

/**
 * Node gives the inspector's scripts no import(), so they call the kernel's.  The word is the keyword, and not
 * part of a string, a comment or a name, exactly where another reserved word would not parse.
 * @param {string} code
 */
function redirectImports(code) {
  return code.replace(/\bimport(?=\s*\()/g, (word, at) =>
    parses(`${code.slice(0, at)}enum${code.slice(at + word.length)}`) ? word : IMPORT,
  );
}

/** The code's last value; a promise is awaited. @param {string} code @returns {Promise<unknown>} */
function evaluate(code) {
  const name = `run-${++count}`;
  // As in a console, braces around everything are an object where they can be, and not a block.
  const source = /^\s*\{/.test(code) && /\}\s*$/.test(code) && parses(`(${code})`) ? `(${code})` : code;
  const params = { expression: `${redirectImports(source)}\n//# sourceURL=${name}`, replMode: true, objectGroup: "run" };
  return new Promise((resolve, reject) => {
    bridge.start = () =>
      session.post("Runtime.evaluate", params, (failure, answer) => {
        // Not from inside the inspector, which an interrupt may be unwinding.
        setImmediate(() => {
          if (failure) return reject(failure);
          const { exceptionDetails: details, result } = /** @type {Evaluation} */ (answer);
          const value = unwrap(details?.exception ?? result);
          if (details === undefined) return resolve(value);
          // A syntax error has no frame to say where it is.
          if (value instanceof SyntaxError && !value.stack?.includes("run-"))
            value.stack = `${value}\n    at ${name}:${details.lineNumber + 1}:${details.columnNumber + 1}`;
          reject(value);
        });
      });
    starter.runInThisContext({ breakOnSigint: true, displayErrors: false });
  });
}

/** @param {string} code */
async function run(code) {
  const rich = process.env.ABX_CODE_RICH !== undefined;
  let text, files;
  delete process.env.ABX_CODE_RICH;
  running = true;
  process.exitCode = undefined;
  try {
    const value = await evaluate(code);
    if (value !== undefined) text = inspect(value).replace(KERNEL_FRAMES, "");
  } catch (error) {
    if (Object(error).code === "ERR_SCRIPT_EXECUTION_INTERRUPTED") process.exitCode = INTERRUPTED;
    else if (rich) files = saveError(error);
    else report(error);
  }
  await new Promise(setImmediate); // an unhandled rejection belongs to this run
  session.post("Runtime.releaseObjectGroup", { objectGroup: "run" });
  running = false;
  return {
    exit_code: Number(process.exitCode ?? 0) & 0xff,
    // A round trip through UTF-8 replaces half a surrogate pair.
    text: text && Buffer.from(text.slice(0, TEXT_MAX)).toString(),
    truncated: text !== undefined && text.length > TEXT_MAX,
    output_files: files,
  };
}

/** Set each variable, or unset it for undefined, and return what they were. @param {[string, string | undefined][]} pairs */
function swapVariables(pairs) {
  return pairs.map(([name, value]) => {
    const before = process.env[name];
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
    return /** @type {[string, string | undefined]} */ ([name, before]);
  });
}

/** @param {string[]} paths @param {string[]} fields */
async function handle([stdoutPath, stderrPath], [code, ...words]) {
  stdout.redirect(stdoutPath);
  stderr.redirect(stderrPath);
  const before = swapVariables(words.flatMap((word, i) => (i % 2 === 0 ? [[word, words[i + 1]]] : [])));
  const reply = await run(code);
  swapVariables(before);
  channel.write(`${JSON.stringify(reply)}\n`);
}

/** @type {Buffer[]} */
let chunks = [];
let received = 0;
let needed = 0;

/** @param {Buffer} chunk */
function receive(chunk) {
  chunks.push(chunk);
  received += chunk.length;
  if (received < needed) return;

  const request = Buffer.concat(chunks);
  let at = request.indexOf("\n") + 1;
  if (at === 0) return;

  const header = request.toString("utf8", 0, at - 1).split(" ");
  const sizes = header.slice(2).map(Number);
  needed = sizes.reduce((sum, size) => sum + size, at);
  if (received < needed) return;
  [chunks, received, needed] = [[], 0, 0];
  handle(
    header,
    sizes.map((size) => request.toString("utf8", at, (at += size))),
  );
}

delete process.env.ABX_KERNEL;
process.execArgv = []; // or child_process.fork would start another kernel
Object.defineProperty(globalThis, Symbol.for("abx"), { value: bridge });
Object.defineProperty(globalThis, IMPORT, { value: importModule });
Object.defineProperties(process, { stdout: { value: stdout }, stderr: { value: stderr } });
// Code that awaits cannot be stopped.  The guest then kills the whole tree, which a death by SIGINT would scatter.
process.on("SIGINT", () => {});
process.on("uncaughtException", report);
process.on("beforeExit", () => {
  if (!running) return;
  running = false;
  stderr.write("abx: the code awaits a promise that can never settle\n");
  process.exitCode = UNSETTLED;
});
session.connect();
channel.on("data", receive).write("{}\n");
//# sourceURL=abx-kernel
