// EPP/1 on the descriptors that the launcher has set aside, with its byte pipes.
import { once } from "node:events";
import { constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { Failure, errorObject } from "./errors.mjs";

/** @typedef {Record<string, any>} Json */
/** @typedef {Record<string, (params: Json, call: Call) => unknown>} Methods */
/** @typedef {(channel: string, bytes: string | Uint8Array) => Promise<void>} Write */

const LINE_MAX = 8 << 20;

const requests = new Socket({ fd: 3, writable: false });
const answers = new Socket({ fd: 4, readable: false });
/** @type {Map<unknown, Call>} */
const open = new Map();

/** @param {Json} message */
function send(message) {
  const line = JSON.stringify({ jsonrpc: "2.0", ...message });
  if (Buffer.byteLength(line) > LINE_MAX)
    throw new Failure("ProviderError", "the answer is over EPP/1's limit of 8 MiB");
  answers.write(`${line}\n`);
}

/** @param {string} method @param {Json} params */
export function notify(method, params) {
  send({ method, params });
}

/** Resolves once the engine has caught up with the notifications. */
export async function drained() {
  if (answers.writableNeedDrain) await once(answers, "drain");
}

/** @param {string} path @param {boolean} writable */
function openPipe(path, writable) {
  const fd = openSync(path, (writable ? constants.O_WRONLY : constants.O_RDONLY) | constants.O_NONBLOCK);
  // A fault reaches the read or write that meets it.
  return new Socket({ fd, writable, readable: !writable }).on("error", () => {});
}

/** One request, until it is answered. */
export class Call {
  #cancellation = new AbortController();
  signal = this.#cancellation.signal;
  /** @type {(() => void)[]} */
  hooks = [];
  /** @type {(bytes: number) => void} */
  onSent = () => {};

  /** @param {unknown} id @param {Record<string, string>} pipes */
  constructor(id, pipes) {
    this.id = id;
    this.pipes = pipes;
  }

  cancel() {
    this.#cancellation.abort();
    this.onSent(-1);
  }

  /**
   * Open the call's output pipes, and have produce fill them. Its result gains the counts.
   * @param {Json} opened @param {(write: Write) => Promise<Json | void>} produce
   */
  async emit(opened, produce) {
    const channels = Object.keys(this.pipes);
    const sockets = Object.fromEntries(channels.map((name) => [name, openPipe(this.pipes[name], true)]));
    const bytes = Object.fromEntries(channels.map((name) => [name, 0]));
    const close = () => Object.values(sockets).forEach((socket) => socket.destroy());
    /** @type {Write} */
    const write = (channel, chunk) =>
      new Promise((resolve, reject) => {
        bytes[channel] += Buffer.byteLength(chunk);
        sockets[channel].write(chunk, (error) => (error ? reject(error) : resolve()));
      });

    try {
      this.signal.throwIfAborted();
      this.signal.addEventListener("abort", close);
      notify("$/opened", { id: this.id, ...opened });
      return { ...(await produce(write)), bytes };
    } finally {
      close();
    }
  }

  /**
   * Copy the call's input pipe. This fails unless all of the input came.
   * @param {NodeJS.WritableStream} destination
   */
  async receive(destination) {
    const source = openPipe(this.pipes.in, false);
    const sent = new Promise((resolve) => (this.onSent = resolve));
    notify("$/opened", { id: this.id });
    await pipeline(source, destination, { signal: this.signal });
    if ((await sent) !== source.bytesRead) throw new Failure("FileOperationError", "the upload broke off");
  }
}

/** @param {Json} request @param {(method: string, params: Json, call: Call) => unknown} handle */
async function answer({ id, method, params }, handle) {
  const call = new Call(id, params?.pipes);
  open.set(id, call);
  try {
    send({ id, result: (await handle(method, params ?? {}, call)) ?? {} });
  } catch (thrown) {
    send({ id, error: errorObject(thrown) });
  }
  open.delete(id);
  for (const hook of call.hooks) setImmediate(hook);
}

/**
 * Answer calls, all at once, and exit when they end.
 * @param {(method: string, params: Json, call: Call) => unknown} handle
 */
export function serve(handle) {
  createInterface({ input: requests })
    .on("line", (line) => {
      const message = JSON.parse(line);
      if ("id" in message) answer(message, handle);
      else if (message.method === "$/cancel") open.get(message.params.id)?.cancel();
      else if (message.method === "$/sent") open.get(message.params.id)?.onSent(message.params.bytes);
    })
    .on("close", () => process.exit());
}

/** @param {Methods} methods @param {string} method @param {Json} params @param {Call} call */
export function route(methods, method, params, call) {
  if (!Object.hasOwn(methods, method)) throw new Failure("NotFound", `unknown method ${method}`);
  return methods[method](params, call);
}
