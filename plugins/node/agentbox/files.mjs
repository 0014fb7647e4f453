// Files. A backend moves whole ones between absolute paths here and there; all else is done by commands.
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { basename, join, resolve } from "node:path";
import { Failure } from "../errors.mjs";
import { runCommand } from "./shell.mjs";

/** @import { Call, Json } from "../wire.mjs" */

const SCRIPT_TIMEOUT_S = 600;
/** No name holds a slash, so one can end it. */
const STAT = "stat -c '%f %s %Y %n/'";
const STAT_LINE = /([0-9a-f]+) (\d+) (-?\d+) \.\/([^/]*)\/\n/g;
const PRINT_LINKS = `sh -c 'for link; do printf "\\0%s\\0%s" "\${link#./}" "$(readlink "$link")"; done' sh`;

/** @param {string} complaint */
function fileFailure(complaint) {
  if (/No such file|Not a directory/.test(complaint)) return new Failure("FileNotFoundError_", complaint);
  if (/Permission denied|not permitted|Read-only/.test(complaint))
    return new Failure("PermissionDeniedError", complaint);
  return new Failure("FileOperationError", complaint);
}

/**
 * The lines of STAT, and then those of PRINT_LINKS.
 * @param {string} printed @param {(name: string) => string} pathOf
 */
function parseEntries(printed, pathOf) {
  const [lines, ...links] = printed.split("\0");
  const targets = new Map(links.flatMap((name, index) => (index % 2 ? [] : [[name, links[index + 1]]])));
  return [...lines.matchAll(STAT_LINE)].map(([, hex, size, mtime, name]) => {
    const mode = parseInt(hex, 16);
    return {
      name,
      path: pathOf(name),
      type: (mode & fs.constants.S_IFMT) === fs.constants.S_IFDIR ? "directory" : "file",
      size: Number(size),
      mtime: new Date(Number(mtime) * 1000),
      mode: mode & 0o7777,
      symlink_target: targets.get(name),
    };
  });
}

export class Files {
  /** On disk, unlike TMPDIR may be. */
  #spool = resolve("spool");

  /** @param {Json} backend */
  constructor(backend) {
    this.backend = backend;
    fs.mkdirSync(this.#spool, { recursive: true, mode: 0o700 });
    for (const name of fs.readdirSync(this.#spool)) {
      if (!fs.existsSync(`/proc/${parseInt(name)}`))
        fs.rmSync(join(this.#spool, name), { recursive: true, force: true });
    }
  }

  /**
   * Run a script with these paths as its arguments, and give what it prints.
   * @param {Json} record @param {string} script @param {string[]} paths
   */
  async #script({ handle }, script, ...paths) {
    /** @type {Record<string, Uint8Array[]>} */
    const said = { out: [], err: [] };
    const operands = paths.map((path) => (path.startsWith("/") ? path : `./${path}`));
    const command = { argv: ["sh", "-ec", script, "sh", ...operands], env: { LC_ALL: "C" }, timeout: SCRIPT_TIMEOUT_S };
    const status = await runCommand(this.backend, handle, command, async (channel, bytes) => {
      said[channel].push(Buffer.from(bytes));
    });
    if (status !== 0) throw fileFailure(Buffer.concat(said.err).toString().trim());
    return Buffer.concat(said.out).toString();
  }

  /**
   * @template T
   * @param {(path: string) => Promise<T>} work
   */
  async #withLocalFile(work) {
    const folder = fs.mkdtempSync(join(this.#spool, `${process.pid}-`));
    try {
      return await work(join(folder, "file"));
    } finally {
      await fs.promises.rm(folder, { recursive: true });
    }
  }

  /** @param {Json} record @param {Json} params */
  async stat(record, { path }) {
    const script = `stat -c '%f %s %Y ./entry/' "$1"; [ ! -L "$1" ] || printf '\\0entry\\0%s' "$(readlink "$1")"`;
    const [entry] = parseEntries(await this.#script(record, script, path), () => path);
    return { ...entry, name: basename(path) };
  }

  /**
   * backend.listFiles gives no sizes.
   * @param {Json} record @param {Json} params
   */
  async list(record, { path }) {
    const find = "find . -mindepth 1 -maxdepth 1";
    const script = `ls -d "$1/." >/dev/null; cd "$1"; ${find} -exec ${STAT} {} +; ${find} -type l -exec ${PRINT_LINKS} {} +`;
    return { entries: parseEntries(await this.#script(record, script, path), (name) => join(path, name)) };
  }

  /** @param {Json} record @param {Json} params */
  async mkdir(record, { path }) {
    await this.#script(record, 'mkdir -p "$1"', path);
  }

  /** @param {Json} record @param {Json} params */
  async move(record, { source, destination }) {
    await this.#script(record, 'stat "$1"; mkdir -p "$(dirname "$2")"; mv -fT "$1" "$2"', source, destination);
  }

  /** @param {Json} record @param {Json} params */
  async remove(record, { path }) {
    await this.#script(record, 'stat "$1"; rm -rf "$1"', path);
  }

  /** @param {Json} record @param {Json} params @param {Call} call */
  async download(record, { path }, call) {
    const remote = await this.#script(record, 'head -c 1 "$1" >/dev/null; readlink -fn "$1"', path);
    return this.#withLocalFile(async (local) => {
      await this.backend.downloadFile(record.handle, remote, local);
      return call.emit({ size: fs.statSync(local).size }, async (write) => {
        for await (const block of fs.createReadStream(local)) await write("out", block);
      });
    });
  }

  /**
   * The file goes beside its place and is then renamed, so a broken upload leaves the old one.
   * @param {Json} record @param {Json} params @param {Call} call
   */
  async upload(record, { path, mode }, call) {
    const locate = 'mkdir -p "$(dirname "$1")"; [ ! -d "$1" ] || cat "$1"; readlink -fn "$1"';
    const remote = await this.#script(record, locate, path);
    const draft = join(remote, "..", `.abx-${randomBytes(8).toString("hex")}`);
    const wanted = mode?.toString(8) ?? '"$(stat -c %a "$2" 2>/dev/null || echo 644)"';

    await this.#withLocalFile(async (local) => {
      await call.receive(fs.createWriteStream(local));
      try {
        await this.backend.uploadFile(record.handle, local, draft);
        call.signal.throwIfAborted();
        await this.#script(record, `chmod ${wanted} "$1"; mv -f "$1" "$2"`, draft, remote);
      } catch (error) {
        await this.#script(record, 'rm -f "$1"', draft).catch(console.error);
        throw error;
      }
    });
  }
}
