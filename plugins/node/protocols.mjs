// EPP/1 methods over the protocol objects of a node/1 module.
import { Failure, statusOf, timedOut, unsupported } from "./errors.mjs";
import { inTime, patience } from "./patience.mjs";
import { route } from "./wire.mjs";

/** @import { Dispatcher } from "./main.mjs" */
/** @import { Call, Json, Methods } from "./wire.mjs" */

const PAGE_SIZE = 100;

/** What each operation needs: a protocol object, and its members. */
const NEEDS = /** @type {Record<string, string[]>} */ ({
  "sandbox.create": ["sandbox", "create"],
  "sandbox.get": ["sandbox", "getInfo"],
  "sandbox.list": ["sandbox", "list"],
  "sandbox.delete": ["sandbox", "kill"],
  "sandbox.timeout": ["sandbox", "setTimeout"],
  "sandbox.pause": ["sandbox", "pause"],
  "sandbox.resume": ["sandbox", "resume"],
  "ports.resolve": ["sandbox", "portUrl"],
  "exec.run": ["process", "start"],
  "exec.stream": ["process", "start"],
  "process.manage": ["process", "listProcesses"],
  "files.read": ["filesystem", "read"],
  "files.write": ["filesystem", "write"],
  "files.list": ["filesystem", "listDir"],
  "files.stat": ["filesystem", "stat"],
  "files.remove": ["filesystem", "remove"],
  "files.move": ["filesystem", "move"],
  "code.execute": ["code_interpreter", "createContext", "runCode", "removeContext"],
  "code.default-context.execute": ["code_interpreter", "runCode"],
  "code.context.create": ["code_interpreter", "createContext"],
  "code.context.execute": ["code_interpreter", "runCode"],
  "code.context.list": ["code_interpreter", "listContexts"],
  "code.context.restart": ["code_interpreter", "restartContext"],
  "code.context.delete": ["code_interpreter", "removeContext"],
});

/** The operation that shows each feature to be there. */
const FEATURES = {
  "sandbox.lifecycle": "sandbox.create",
  "sandbox.timeout": "sandbox.timeout",
  "sandbox.pause": "sandbox.pause",
  "ports.url": "ports.resolve",
  "exec.run": "exec.run",
  "exec.stream": "exec.stream",
  "process.manage": "process.manage",
  "files.rw": "files.read",
  "code.interpret": "code.context.execute",
};

/**
 * The kit has no class for "not found", so modules say it in several ways.
 * @param {any} thrown
 */
const isAbsence = (thrown) =>
  statusOf(thrown) === 404 || thrown?.code === "ENOENT" || /NotFound/.test(thrown?.name ?? "");

/** @param {Json} file */
const toEntry = ({ name, path, type, size, modified }) => ({ name, path, type, size, mtime: modified });

/** The objects of one infrastructure, and the address of each sandbox that they have told of. */
class Protocols {
  /** @type {Map<string, Json>} */
  #infos = new Map();

  /** @param {Json} infra */
  constructor(infra) {
    this.infra = infra;
  }

  /** @param {string} operation */
  offers(operation) {
    const [kind, ...members] = NEEDS[operation];
    return members.every((member) => typeof this.infra[`${kind}_protocol`]?.[member] === "function");
  }

  /** @param {string} kind @param {string} member @param {unknown[]} args */
  async call(kind, member, ...args) {
    const protocol = this.infra[`${kind}_protocol`];
    if (typeof protocol?.[member] !== "function") throw unsupported(`the plugin's ${kind}_protocol has no ${member}`);
    try {
      return await protocol[member](...args);
    } catch (thrown) {
      if (!isAbsence(thrown) || thrown instanceof Failure) throw thrown;
      const { message, name } = /** @type {Error} */ (thrown);
      if (member === "create") throw new Failure("TemplateNotFoundError", message);
      if (kind === "sandbox" || name === "SandboxNotFoundError") throw new Failure("SandboxNotFoundError", message);
      throw kind === "filesystem" ? new Failure("FileNotFoundError_", message) : thrown;
    }
  }

  /** @param {Json} info */
  static toRecord({ sandbox_id, template, status, region, metadata, ...info }) {
    const times = { created_at: info.started_at, expires_at: info.end_at };
    return { sandbox_id, template, status, region, metadata, ...times, cpu: info.cpu_count, memory: info.memory_mb };
  }

  /** @param {Json} info */
  remember(info) {
    this.#infos.set(info.sandbox_id, { ...this.#infos.get(info.sandbox_id), ...info });
    return Protocols.toRecord(info);
  }

  /** @param {string} id */
  forget(id) {
    this.#infos.delete(id);
  }

  /**
   * Call a member that works inside a sandbox. The engine has connected to it first.
   * @param {string} kind @param {string} member @param {string} id @param {Json} [options]
   */
  inside(kind, member, id, options) {
    const info = this.#infos.get(id);
    if (!info) throw new Failure("SandboxNotFoundError", `the sandbox ${id} does not exist`);

    const token = info.envd_access_token ?? null;
    const auth = { token, sandbox_id: id, getHeaders: () => (token ? { "X-Access-Token": token } : {}) };
    return this.call(kind, member, ...(kind === "code_interpreter" ? [id] : []), info.envd_url, auth, options);
  }
}

/**
 * @param {Protocols} protocols
 * @returns {Methods}
 */
function sandboxMethods(protocols) {
  const call = protocols.call.bind(protocols, "sandbox");
  const connect = protocols.infra.sandbox_protocol.connect ? "connect" : "getInfo";
  return {
    "sandbox.create": async ({ envs, options, request_timeout, ...config }) =>
      protocols.remember(
        await call("create", { ...config, env_vars: envs, provider_options: options ?? {} }, { request_timeout }),
      ),
    "sandbox.connect": async ({ sandbox_id }) => protocols.remember(await call(connect, sandbox_id)),
    "sandbox.get": async ({ sandbox_id }) => Protocols.toRecord(await call("getInfo", sandbox_id)),
    async "sandbox.list"({ status, cursor }) {
      const offset = Number(cursor ?? 0);
      const page = await call("list", { status, limit: PAGE_SIZE, offset });
      const next = page.length === PAGE_SIZE ? String(offset + PAGE_SIZE) : undefined;
      return { sandboxes: page.map(Protocols.toRecord), next };
    },
    async "sandbox.kill"({ sandbox_id }) {
      await call("kill", sandbox_id);
      protocols.forget(sandbox_id);
    },
    "sandbox.set_timeout": async ({ sandbox_id, timeout }) => void (await call("setTimeout", sandbox_id, timeout)),
    "sandbox.pause": async ({ sandbox_id }) => void (await call("pause", sandbox_id)),
    async "sandbox.resume"({ sandbox_id }) {
      await call("resume", sandbox_id);
      protocols.remember(await call(connect, sandbox_id));
    },
    async "ports.url"({ sandbox_id, port }) {
      const [url, headers] = await call("portUrl", sandbox_id, port);
      return { url, headers };
    },
  };
}

/**
 * @param {Protocols} protocols
 * @returns {Methods}
 */
function processMethods(protocols) {
  const inside = protocols.inside.bind(protocols, "process");
  /** @param {string} member */
  const passOn =
    (member) =>
    async (/** @type {Json} */ { sandbox_id, ...options }) =>
      void (await inside(member, sandbox_id, options));
  return {
    async "exec.pipe"({ sandbox_id, cmd, args, env, cwd, user, timeout, stdin }, call) {
      if (stdin) throw unsupported("a node/1 process_protocol gives no pid to send input to");

      const started = performance.now();
      const awaitInTime = patience(timeout);
      const options = { cmd, args, env, cwd, user, timeout: timeout || 86400 };
      const chunks = inTime(await awaitInTime(inside("start", sandbox_id, options)), awaitInTime);
      return call.emit({}, async (write) => {
        for await (const { type, data, exit_code } of chunks) {
          if (type !== "exit") await write(type === "stderr" ? "err" : "out", data);
          else if (exit_code !== 0 && timeout > 0 && performance.now() - started >= timeout * 1000)
            throw timedOut(timeout);
          else return { exit_code };
        }
        throw new Failure("ProviderError", "the command's output ended without an exit code");
      });
    },
    "process.list": async ({ sandbox_id }) => ({ processes: await inside("listProcesses", sandbox_id) }),
    "process.signal": passOn("sendSignal"),
    "process.stdin": passOn("sendInput"),
    "process.kill": passOn("kill"),
  };
}

/**
 * @param {Protocols} protocols
 * @returns {Methods}
 */
function filesystemMethods(protocols) {
  /** @param {string} member @param {Json} params */
  const inside = (member, { sandbox_id, ...options }) => protocols.inside("filesystem", member, sandbox_id, options);
  return {
    "files.read": async (params) => ({ content_b64: Buffer.from(await inside("read", params)).toString("base64") }),
    "files.write": async ({ content_b64, ...params }) =>
      void (await inside("write", { ...params, content: Buffer.from(content_b64, "base64") })),
    "files.stat": async (params) => toEntry(await inside("stat", params)),
    "files.list": async (params) => ({ entries: (await inside("listDir", params)).map(toEntry) }),
    "files.mkdir": async (params) => void (await inside("makeDir", params)),
    "files.move": async (params) => void (await inside("move", params)),
    "files.remove": async (params) => void (await inside("remove", params)),
  };
}

/**
 * @param {Protocols} protocols
 * @returns {Methods}
 */
function codeMethods(protocols) {
  /** @param {string} member @param {Json} params */
  const inside = (member, { sandbox_id, ...options }) =>
    protocols.inside("code_interpreter", member, sandbox_id, options);

  /** @param {Json} params @param {Call} call */
  async function run({ sandbox_id, code, language, envs, timeout, context_id }, call) {
    const answer = await patience(timeout)(
      inside("runCode", { sandbox_id, code, language, envs, timeout, context_id }),
    );
    const { stdout, stderr, text, exitCode } = answer.result ?? answer;
    return call.emit({}, async (write) => {
      await Promise.all([write("out", stdout ?? ""), write("err", stderr ?? "")]);
      return { exit_code: exitCode, text };
    });
  }

  return {
    async "code.run"(params, call) {
      if (params.context_id || params.mode !== "stateless") return run(params, call);

      const { sandbox_id, language } = params;
      const { contextId: context_id } = await inside("createContext", { sandbox_id, language });
      try {
        return await run({ ...params, context_id }, call);
      } finally {
        await inside("removeContext", { sandbox_id, context_id });
      }
    },
    "code.context.create": (params) => inside("createContext", params),
    "code.context.list": async (params) => ({ contexts: await inside("listContexts", params) }),
    "code.context.restart": (params) => inside("restartContext", params),
    "code.context.delete": async (params) => void (await inside("removeContext", params)),
  };
}

/**
 * @param {Json} infra @param {Json} manifest
 * @returns {Dispatcher}
 */
export function bridge(infra, manifest) {
  const protocols = new Protocols(infra);
  const offered = Object.keys(NEEDS).filter((operation) => protocols.offers(operation));
  /** @type {string[]} */
  const declared = manifest.operations?.cli ?? [];
  const lacking = declared.find((operation) => operation in NEEDS && !offered.includes(operation));
  if (lacking) {
    const [kind, ...members] = NEEDS[lacking];
    throw new Failure(
      "ProviderProtocolError",
      `${lacking} is declared, but needs ${kind}_protocol.${members.join(", ")}`,
    );
  }

  const groups = [sandboxMethods, processMethods, filesystemMethods, codeMethods];
  const methods = Object.assign({ shutdown() {} }, ...groups.map((group) => group(protocols)));
  return {
    features: Object.entries(FEATURES).flatMap(([feature, operation]) => (offered.includes(operation) ? feature : [])),
    extensions: ["exec.pipe", ...offered.filter((operation) => operation.startsWith("code."))],
    dispatch: (method, params, call) => route(methods, method, params, call),
  };
}
