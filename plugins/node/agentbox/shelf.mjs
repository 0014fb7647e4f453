// Records that outlive the host, one file each, in a folder of the provider's data.
import * as fs from "node:fs";
import { join, resolve } from "node:path";
import { Failure } from "../errors.mjs";

/** @import { Json } from "../wire.mjs" */

const FORMAT = 1;
const DURABLE = { mode: 0o600, flush: true };

export class Shelf {
  /** @param {string} folder */
  constructor(folder) {
    this.folder = resolve(folder);
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  }

  /** @param {string} id */
  #path(id) {
    return join(this.folder, `${encodeURIComponent(id)}.json`);
  }

  /**
   * @param {string} id
   * @returns {Json | undefined}
   */
  get(id) {
    if (!fs.existsSync(this.#path(id))) return undefined;

    const record = JSON.parse(fs.readFileSync(this.#path(id), "utf8"));
    if (record.format !== FORMAT) throw new Failure("ProviderVersionError", `${this.#path(id)} is from a later abx`);
    return record;
  }

  all() {
    const names = fs.readdirSync(this.folder).filter((name) => name.endsWith(".json"));
    return names.flatMap((name) => this.get(decodeURIComponent(name.slice(0, -".json".length))) ?? []);
  }

  /** @param {Json} record */
  put(record) {
    const draft = join(this.folder, `${process.pid}.draft`);
    fs.writeFileSync(draft, JSON.stringify({ ...record, format: FORMAT }), DURABLE);
    fs.renameSync(draft, this.#path(record.id));
    return record;
  }

  /** @param {string} id */
  delete(id) {
    if (fs.existsSync(this.#path(id))) fs.rmSync(this.#path(id), { force: true });
  }
}
