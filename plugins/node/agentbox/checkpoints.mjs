// Checkpoints. A ref is the engine's tag, which is also the snapshot's name where the backend takes one. Where it
// makes up an id instead, the provider's own checkpoint member leaves that in a manifest under ~/.agentbox.
import * as fs from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { Failure } from "../errors.mjs";
import { boxOf } from "./sandboxes.mjs";
import { Shelf } from "./shelf.mjs";

/** @import { Json } from "../wire.mjs" */
/** @import { Sandboxes } from "./sandboxes.mjs" */

export class Checkpoints {
  shelf = new Shelf("checkpoints");

  /** @param {Json} module @param {Sandboxes} sandboxes */
  constructor({ provider, backend }, sandboxes) {
    this.provider = provider;
    this.backend = backend;
    this.sandboxes = sandboxes;
    sandboxes.onEnded = async ({ id, checkpoint }) => {
      if (checkpoint && this.shelf.get(checkpoint)?.doomed)
        await this.#removeIfUnused(checkpoint, id).catch(console.error);
    };
  }

  /**
   * What the backend calls the snapshot, if it has been made.
   * @param {string} ref
   * @returns {string | undefined}
   */
  #snapshotOf(ref) {
    if (this.backend.createSnapshot) return ref;

    const projects = join(homedir(), ".agentbox/cloud-checkpoints", this.backend.name);
    const manifest = (fs.existsSync(projects) ? fs.readdirSync(projects) : [])
      .map((project) => join(projects, project, ref, "manifest.json"))
      .find((path) => fs.existsSync(path));
    return manifest && JSON.parse(fs.readFileSync(manifest, "utf8")).snapshotName;
  }

  /**
   * The record with its snapshot, if that can be booted.
   * @param {string} ref
   */
  async #bootable(ref) {
    const record = this.shelf.get(ref);
    const snapshot = record && !record.doomed && this.#snapshotOf(ref);
    return snapshot && ((await this.backend.snapshotExists?.(snapshot)) ?? true) ? { ...record, snapshot } : undefined;
  }

  /** @param {string} ref */
  async find(ref) {
    const record = await this.#bootable(ref);
    if (!record) throw new Failure("TemplateNotFoundError", `the checkpoint ${ref} does not exist`);
    return record;
  }

  /** @param {Json} sandbox @param {string} tag */
  async create(sandbox, tag) {
    const before = await this.sandboxes.state(sandbox);
    // Written first, so that `abx prune` finds a snapshot whose answer was lost.
    this.shelf.put({ id: tag, envs: sandbox.envs, resources: sandbox.resources });
    if (this.backend.createSnapshot) await this.backend.createSnapshot(sandbox.handle, tag);
    else await this.provider.checkpoint.create(boxOf(this.provider, sandbox, this.shelf.folder), tag);
    // Some backends stop the sandbox to take it.
    if (before === "running") await this.sandboxes.resume(sandbox);
    if (!this.#snapshotOf(tag))
      throw new Failure("ProviderError", "the package left no manifest that names its snapshot");
    return { ref: tag };
  }

  async list() {
    const checkpoints = [];
    for (const { id } of this.shelf.all()) if (await this.#bootable(id)) checkpoints.push({ ref: id });
    return { checkpoints };
  }

  /**
   * A backend does not say whether a sandbox still needs its snapshot, so that stays until the last one has ended.
   * @param {string} ref @param {string} [endedId]
   */
  async #removeIfUnused(ref, endedId) {
    if (
      this.sandboxes.shelf.all().some(({ id, checkpoint, expired }) => checkpoint === ref && !expired && id !== endedId)
    ) {
      this.shelf.put({ ...this.shelf.get(ref), doomed: true });
      return;
    }
    if (this.backend.createSnapshot) await this.backend.deleteSnapshot(ref);
    else await this.provider.checkpoint.remove(this.shelf.folder, ref);
    this.shelf.delete(ref);
  }

  /** @param {string} ref */
  async delete(ref) {
    await this.find(ref);
    await this.#removeIfUnused(ref);
  }
}
