// Terminals: the program that a package names for attaching, run here on a terminal that abx-pty makes.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { Failure } from "../errors.mjs";
import { drained, notify } from "../wire.mjs";
import { boxOf } from "./sandboxes.mjs";

/** @import { ChildProcessWithoutNullStreams as Child } from "node:child_process" */
/** @import { Writable } from "node:stream" */
/** @import { Json } from "../wire.mjs" */

const PTY_PROGRAM = fileURLToPath(new URL("../abx-pty", import.meta.url));
const [KEYS, SIZES] = [0, 3];

export class Terminals {
  /** @type {Map<string, Child>} */
  #children = new Map();
  /** @type {Set<Promise<void>>} */
  #relays = new Set();

  /** @param {Json} module */
  constructor({ provider, backend }) {
    this.provider = provider;
    this.backend = backend;
  }

  /**
   * @param {Json} record
   * @returns {Promise<Json>}
   */
  async #attachment(record) {
    const { provider, backend } = this;
    if (!backend.attachArgv)
      return provider.buildAttach(boxOf(provider, record, process.cwd()), "shell", { noTmux: true });

    const argv = await backend.attachArgv(record.handle);
    return { argv, cleanup: () => backend.revokeAttachToken?.(record.handle, argv) };
  }

  /** @param {string} process_id @param {Child} child @param {Json} attachment */
  async #relay(process_id, child, attachment) {
    try {
      for await (const bytes of child.stdout) {
        notify("pty.output", { process_id, data_b64: bytes.toString("base64") });
        await drained();
      }
    } finally {
      this.#children.delete(process_id);
      notify("pty.exit", { process_id });
      await attachment.cleanup?.();
    }
  }

  /** @param {Json} record @param {Json} params */
  async open(record, { cols, rows }) {
    const attachment = await this.#attachment(record);
    const env = { TERM: "xterm-256color", ...process.env, ...attachment.env };
    const child = /** @type {Child} */ (
      spawn(PTY_PROGRAM, [cols, rows, ...attachment.argv], { env, stdio: ["pipe", "pipe", "inherit", "pipe"] })
    );
    await once(child, "spawn");
    // Keys may race the terminal's end, which pty.exit reports.
    for (const fd of [KEYS, SIZES]) child.stdio[fd]?.on("error", () => {});
    if (attachment.initialInput) child.stdin.write(attachment.initialInput);

    const process_id = randomUUID();
    this.#children.set(process_id, child);
    const relay = this.#relay(process_id, child, attachment).catch(console.error);
    this.#relays.add(relay);
    relay.then(() => this.#relays.delete(relay));
    return { process_id };
  }

  /** @param {string} id @param {number} fd @param {string | Buffer} bytes */
  async #send(id, fd, bytes) {
    const input = /** @type {Writable | undefined} */ (this.#children.get(id)?.stdio[fd]);
    if (!input) throw new Failure("ProviderError", "the terminal has ended");
    await new Promise((resolve) => input.write(bytes, resolve));
  }

  /** @param {Json} params */
  write({ process_id, data_b64 }) {
    return this.#send(process_id, KEYS, Buffer.from(data_b64, "base64"));
  }

  /** @param {Json} params */
  resize({ process_id, cols, rows }) {
    return this.#send(process_id, SIZES, `${cols} ${rows}\n`);
  }

  /** @param {Json} params */
  close({ process_id }) {
    this.#children.get(process_id)?.kill();
  }

  /** Waits for the clean-ups, which revoke tokens. */
  async closeAll() {
    for (const child of this.#children.values()) child.kill();
    await Promise.all(this.#relays);
  }
}
