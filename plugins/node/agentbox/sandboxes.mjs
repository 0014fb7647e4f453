// The life of a sandbox. A backend keeps no metadata, may return only part of a handle and may ignore a timeout, so
// the host keeps a record of all three.
import { createHash, randomBytes } from "node:crypto";
import { Failure, messageOf, statusOf, unsupported } from "../errors.mjs";
import { OPTIONS } from "./package.mjs";
import { Shelf } from "./shelf.mjs";

/** @import { Json } from "../wire.mjs" */

/** What a backend takes for "the base that prepare has made". */
const BASE_IMAGE = "agentbox/box:dev";
const EXPIRED_KEPT_MS = 86400 * 1000;
const EXPIRY_RETRY_MS = 60 * 1000;
const LOOKUPS_AT_ONCE = 8;
const SIGNED_URL_S = 3600;

/** @param {Json} record */
const isOverdue = (record) => record.deadline <= Date.now();
/** @param {number} [ms] */
const isoTime = (ms) => ms && new Date(ms).toISOString();
/** @param {string} id @param {string} [why] */
const gone = (id, why = "does not exist") => new Failure("SandboxNotFoundError", `the sandbox ${id} ${why}`);

/** @param {Json} record @param {string} status */
function describe({ id, template, metadata, created, deadline, handle }, status) {
  const { cpu, memory, disk } = handle.resources ?? {};
  const resources = { cpu, memory: memory && memory * 1024, disk: disk && disk * 1024 };
  return {
    sandbox_id: id,
    status,
    template,
    metadata,
    created_at: isoTime(created),
    expires_at: isoTime(deadline),
    ...resources,
  };
}

/**
 * In cores and GB, with only what is asked for.
 * @param {Json} params
 */
function resourcesOf({ cpu, memory, disk }) {
  return { ...(cpu && { cpu }), ...(memory && { memory: memory / 1024 }), ...(disk && { disk: disk / 1024 }) };
}

/** @param {Json} config */
function requestOptions(config) {
  const options = Object.fromEntries(Object.entries(OPTIONS).map(([name, { key }]) => [name, config[key]]));
  options.exposePorts = config.ports?.split(",").map(Number);
  if (options.exposePorts?.some((/** @type {number} */ port) => !Number.isInteger(port) || port < 1 || port > 65535)) {
    throw new Failure("ProviderConfigError", '"ports" must be numbers from 1 to 65535');
  }
  return options;
}

export class Sandboxes {
  shelf = new Shelf("sandboxes");
  /** @type {Map<string, NodeJS.Timeout>} */
  #timers = new Map();
  /** @type {Set<string>} */
  #adopted = new Set();
  /** @type {(record: Json) => Promise<void>} */
  onEnded = async () => {};

  /** @param {Json} backend @param {Json} config @param {Json} variables */
  constructor(backend, config, variables) {
    this.backend = backend;
    this.options = requestOptions(config);
    // Hosts of other accounts share the shelf, and would take this one's sandboxes for destroyed.
    this.account = createHash("sha256").update(JSON.stringify(variables)).digest("hex");
    for (const { id, expired, deadline } of this.shelf.all()) {
      if (expired && deadline + EXPIRED_KEPT_MS < Date.now()) this.shelf.delete(id);
    }
    for (const { id, deadline } of this.live()) this.#watch(id, deadline);
  }

  /** The records whose deadlines this account has yet to keep. */
  live() {
    return this.shelf
      .all()
      .filter(({ id, expired, account }) => !expired && (account === this.account || this.#adopted.has(id)));
  }

  /** A new token looks like another account, so keep the deadline of every sandbox that the backend shows. */
  async adopt() {
    for (const { id, expired, account, deadline } of this.shelf.all()) {
      try {
        if (expired || account === this.account || !(await this.backend.get(id))) continue;
        this.#adopted.add(id);
        this.#watch(id, deadline);
      } catch (error) {
        console.error(`cannot look up the sandbox ${id}: ${messageOf(error)}`);
      }
    }
  }

  /** @param {string} id @param {number} time */
  #watch(id, time) {
    const check = async () => {
      const record = this.shelf.get(id);
      if (record?.expired === false)
        await (isOverdue(record) ? this.#expire(record) : this.#watch(id, record.deadline));
    };
    /** @param {unknown} error */
    const retry = (error) => {
      console.error(`cannot destroy the expired sandbox ${id}: ${messageOf(error)}`);
      this.#watch(id, Date.now() + EXPIRY_RETRY_MS);
    };
    clearTimeout(this.#timers.get(id));
    this.#timers.set(
      id,
      setTimeout(() => check().catch(retry), Math.max(0, time - Date.now())),
    );
  }

  /** @param {Json} record */
  async #destroy(record) {
    await this.backend.destroy(record.handle);
    clearTimeout(this.#timers.get(record.id));
    this.#timers.delete(record.id);
  }

  /** @param {Json} record */
  async #expire(record) {
    if (record.expired || (record.account !== this.account && !(await this.backend.get(record.id)))) return;
    await this.#destroy(record);
    await this.onEnded(record);
    this.shelf.put({ ...record, envs: {}, expired: true });
  }

  /**
   * The record of a sandbox, which another tool may have made.
   * @param {string} id
   * @returns {Promise<Json>}
   */
  async find(id) {
    const record = this.shelf.get(id);
    if (record && isOverdue(record)) {
      await this.#expire(record);
      throw gone(id, "expired");
    }
    if (record) return record;

    const handle = await this.backend.get(id);
    if (!handle) throw gone(id);
    return { id, handle, envs: {} };
  }

  /**
   * Work on a sandbox. A backend's "not found" may be about anything, so its state decides.
   * @template T
   * @param {string} id @param {(record: Json) => Promise<T>} work
   */
  async use(id, work) {
    const record = await this.find(id);
    try {
      return await work(record);
    } catch (error) {
      const saysAbsent = statusOf(error) === 404 || /not.?found|no such|not exist/i.test(messageOf(error));
      if (saysAbsent && !(error instanceof Failure)) await this.state(record);
      throw error;
    }
  }

  /**
   * @param {Json} record
   * @returns {Promise<string>}
   */
  async state(record) {
    const state = await this.backend.state(record.handle);
    if (state === "missing") throw gone(record.id, isOverdue(record) ? "expired" : undefined);
    return state;
  }

  /** @param {Json} params @param {Json} [checkpoint] */
  async create(params, checkpoint) {
    if (params.gpu) throw unsupported("an AgentBox backend cannot be asked for a GPU");

    const { template, metadata, timeout } = params;
    const envs = { ...checkpoint?.envs, ...params.envs };
    const resources = { ...checkpoint?.resources, ...resourcesOf(params) };
    const handle = await this.backend.provision({
      ...this.options,
      name: `abx-${randomBytes(6).toString("hex")}`,
      image: template === "base" ? BASE_IMAGE : template,
      snapshot: checkpoint?.snapshot,
      resources: Object.keys(resources).length > 0 ? resources : undefined,
      timeoutMs: timeout * 1000,
      env: envs,
      onLog: console.error,
    });
    if (!handle?.sandboxId) throw new Failure("ProviderProtocolError", "backend.provision gave no sandboxId");

    const [id, created] = [handle.sandboxId, Date.now()];
    const deadline = created + timeout * 1000;
    const times = { created, deadline, backend_deadline: deadline, expired: false };
    const record = { id, handle, template, metadata, envs, resources, checkpoint: checkpoint?.id, ...times };
    try {
      const short = Object.keys(resources).find((name) => handle.resources?.[name] < resources[name]);
      if (short)
        throw unsupported(`the backend gave less ${short} than was asked for`, "Choose a size with --opt size=.");
      this.shelf.put({ ...record, account: this.account });
    } catch (error) {
      await this.backend.destroy(handle);
      throw error;
    }
    this.#watch(id, deadline);
    return describe(record, "running");
  }

  /** @param {string} id */
  async get(id) {
    const record = await this.find(id);
    return describe(record, await this.state(record));
  }

  /** @param {Json} summary */
  async #describeListed({ sandboxId: id, createdAt, state }) {
    const record = this.shelf.get(id) ?? { id, handle: { sandboxId: id }, created: Date.parse(createdAt) || undefined };
    if (!isOverdue(record)) return describe(record, state ?? (await this.backend.state(record.handle)));
    await this.#expire(record);
    return describe(record, "missing");
  }

  /** Without backend.list, only what abx has made. */
  async list() {
    /** @type {Json[]} */
    const summaries = (await this.backend.list?.()) ?? this.shelf.all().map(({ id }) => ({ sandboxId: id }));
    const found = [];
    for (let start = 0; start < summaries.length; start += LOOKUPS_AT_ONCE) {
      const batch = summaries.slice(start, start + LOOKUPS_AT_ONCE);
      found.push(...(await Promise.all(batch.map((summary) => this.#describeListed(summary)))));
    }
    return found.filter(({ status }) => status !== "missing");
  }

  /** @param {string} id */
  async kill(id) {
    const record = this.shelf.get(id) ?? { id, handle: await this.backend.get(id) };
    if (record.handle && !record.expired) await this.#destroy(record);
    this.shelf.delete(id);
    await this.onEnded(record);
  }

  /**
   * A backend can only put its deadline off, so an earlier one is the host's to keep.
   * @param {Json} record @param {number} timeout
   */
  async setTimeout(record, timeout) {
    const deadline = Date.now() + timeout * 1000;
    const current = record.backend_deadline ?? Date.now();
    if (deadline > current) await this.backend.renewTimeout(record.handle, deadline, current);
    // Its record may have gone meanwhile, and another tool's sandbox has none.
    if (!this.shelf.get(record.id)) return;
    this.shelf.put({ ...record, deadline, backend_deadline: Math.max(deadline, current) });
    this.#watch(record.id, deadline);
  }

  /** @param {Json} record */
  async pause(record) {
    if ((await this.state(record)) === "running") await this.backend.pause(record.handle);
  }

  /** @param {Json} record */
  async resume(record) {
    const state = await this.state(record);
    if (state !== "running")
      await (state === "paused" ? this.backend.resume(record.handle) : this.backend.start(record.handle));
  }

  /**
   * A token is of no use, since a backend does not say which header carries it.
   * @param {Json} record @param {number} port
   */
  async portUrl({ handle }, port) {
    const { url, token } = await this.backend.previewUrl(handle, port);
    if (!token) return { url };
    if (!this.backend.signedPreviewUrl)
      throw unsupported("the backend's URL needs a token in a header that it does not name");

    const expires_at = isoTime(Date.now() + SIGNED_URL_S * 1000);
    return { url: (await this.backend.signedPreviewUrl(handle, port, SIGNED_URL_S)).url, expires_at };
  }
}

/**
 * Enough of AgentBox's record of a box for the provider's members that take one.
 * @param {Json} provider @param {Json} record @param {string} projectRoot
 */
export const boxOf = ({ name }, { id, handle }, projectRoot) => ({
  id,
  name: id,
  provider: name,
  projectRoot,
  cloud: { backend: name, ...handle },
});
