// The Node peer: the least engine that answers GET /v1/health and GET /v1/sandboxes/:id as abx does.
// Usage: ABX_HOME=FOLDER node baseline.mjs PLUGIN
import { spawn } from "node:child_process";
import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";

/** @typedef {Record<string, any>} Json */

const PROTOCOL = "abx-engine/1";
const CALL_TIMEOUT_MS = 60000;
const token = randomBytes(24).toString("base64url");
const authorization = Buffer.from(`Bearer ${token}`);

class Provider {
  /** @type {Map<number, (answer: Json) => void>} */
  #open = new Map();
  #lastId = 0;
  #child = spawn(process.argv[2], { stdio: ["pipe", "pipe", "inherit"] });

  constructor() {
    let unfinished = "";
    this.#child.stdout.setEncoding("utf8").on("data", (text) => {
      const lines = (unfinished + text).split("\n");
      unfinished = lines.pop() ?? "";
      for (const line of lines) {
        const answer = JSON.parse(line);
        this.#open.get(answer.id)?.(answer);
      }
    });
  }

  /** @type {(method: string, params: Json) => Promise<Json>} */
  call(method, params) {
    return new Promise((resolve, reject) => {
      const id = ++this.#lastId;
      /** @param {Json} answer */
      const settle = (answer) => {
        clearTimeout(deadline);
        this.#open.delete(id);
        if (answer.error) reject(new Error(answer.error.message));
        else resolve(answer.result);
      };
      const deadline = setTimeout(settle, CALL_TIMEOUT_MS, { error: { message: "timed out" } });
      this.#open.set(id, settle);
      this.#child.stdin.write(JSON.stringify({ jsonrpc: "2.0", id, method, params }) + "\n");
    });
  }
}

/** @type {(connection: Json, id: string) => Promise<Provider>} */
async function connect(connection, id) {
  const provider = new Provider();
  await provider.call("initialize", { protocol: "epp/1", config: connection.provider_options });
  await provider.call("sandbox.connect", { sandbox_id: id });
  return provider;
}

/** @type {(value: any) => any} */
function sorted(value) {
  if (value === null || typeof value !== "object" || Array.isArray(value)) return value;
  /** @type {Json} */
  const copy = {};
  for (const key of Object.keys(value).sort()) copy[key] = sorted(value[key]);
  return copy;
}

/** @type {Map<string, Promise<Provider>>} */
const sessions = new Map();

/** @type {(header: string, id: string) => Promise<Provider>} */
function sessionFor(header, id) {
  const connection = JSON.parse(Buffer.from(header, "base64url").toString());
  const key = createHash("sha256").update(JSON.stringify(sorted(connection))).digest("hex") + id;
  let session = sessions.get(key);
  if (!session) sessions.set(key, (session = connect(connection, id)));
  return session;
}

/** @type {(record: Json) => Json} */
function toInfo(record) {
  const lifetimeMs = Date.parse(record.expires_at) - Date.parse(record.created_at);
  return {
    sandbox_id: record.sandbox_id,
    template: record.template ?? "",
    status: record.status ?? "running",
    alias_name: null,
    envd_version: null,
    client_id: null,
    account_id: null,
    user_id: null,
    reported_domain: null,
    envd_url: null,
    envd_access_token: null,
    started_at: record.created_at ?? null,
    end_at: record.expires_at ?? null,
    cpu_count: record.cpu ?? null,
    memory_mb: record.memory ?? null,
    disk_size_mb: null,
    lifecycle: null,
    metadata: record.metadata ?? {},
    timeout: lifetimeMs > 0 ? Math.round(lifetimeMs / 1000) : 0,
    region: record.region ?? "",
  };
}

/** @type {(headers: import("node:http").IncomingHttpHeaders) => boolean} */
function passesGuards(headers) {
  const offered = Buffer.from(headers.authorization ?? "");
  return (
    /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/.test(headers.host ?? "") &&
    headers.origin === undefined &&
    offered.length === authorization.length &&
    timingSafeEqual(offered, authorization)
  );
}

/** @type {(response: import("node:http").ServerResponse, status: number, body: Json) => void} */
function reply(response, status, body) {
  const text = JSON.stringify(body);
  response.writeHead(status, { "Content-Type": "application/json", "Content-Length": Buffer.byteLength(text) });
  response.end(text);
}

const server = createServer(async ({ headers, method, url = "" }, response) => {
  if (!passesGuards(headers)) return reply(response, 401, { error: { message: "refused" } });
  if (url === "/v1/health") return reply(response, 200, { protocol: PROTOCOL, pid: process.pid });
  const route = /^\/v1\/sandboxes\/([^/?]+)$/.exec(url);
  if (method !== "GET" || !route) return reply(response, 404, { error: { message: "no such route" } });
  try {
    const id = decodeURIComponent(route[1]);
    const provider = await sessionFor(String(headers["x-abx-connection"]), id);
    reply(response, 200, toInfo(await provider.call("sandbox.get", { sandbox_id: id })));
  } catch (error) {
    reply(response, 500, { error: { message: String(error) } });
  }
});

server.listen(0, "127.0.0.1", () => {
  const { address, port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  const path = `${process.env.ABX_HOME}/engine.json`;
  const record = { protocol: PROTOCOL, pid: process.pid, host: address, port, token };
  writeFileSync(`${path}.tmp`, JSON.stringify(record), { mode: 0o600 });
  renameSync(`${path}.tmp`, path);
});
