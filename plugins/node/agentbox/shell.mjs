// Commands over backend.exec, which takes one shell string and gives text that it may have trimmed or merged.
// So a command writes to files in the sandbox, and those come back as base64 between marks.
import { randomBytes } from "node:crypto";
import { Failure, timedOut } from "../errors.mjs";

/** @import { Json, Write } from "../wire.mjs" */

/**
 * @typedef {object} Command
 * @property {string[]} argv
 * @property {number} timeout
 * @property {Record<string, string>} [env]
 * @property {string} [cwd]
 * @property {string} [user]
 */

const PAGE = 1 << 20;
const CHANNELS = ["out", "err"];
const GRACE_S = 60;
const KILLED = 137;

/** @param {string} word */
const quote = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** @param {string} path @param {number} page */
const printPage = (path, page) =>
  `[ ! -s ${path} ] || dd if=${path} bs=${PAGE} skip=${page} count=1 2>/dev/null | base64`;

/** @param {Command} command @param {string} mark */
function invocation({ argv, env, cwd, timeout }, mark) {
  const variables = Object.entries({ ...env, ABX_COMMAND: mark }).map(([name, value]) => `${name}=${value}`);
  // env would take such a program for one more variable.
  const program = argv[0].includes("=") ? ["sh", "-c", 'exec "$@"', "sh", ...argv] : argv;
  const enter = cwd ? `CDPATH= cd -- ${quote(cwd)} && ` : "";
  return `${enter}exec timeout -s KILL ${timeout} env -- ${[...variables, ...program].map(quote).join(" ")}`;
}

/** One command's calls to the backend. */
class Run {
  mark = randomBytes(12).toString("hex");
  spool = `"\${TMPDIR:-/tmp}/abx-${this.mark}"`;

  /** @param {Json} backend @param {Json} handle @param {Command} command */
  constructor(backend, handle, command) {
    this.backend = backend;
    this.handle = handle;
    this.command = command;
  }

  /**
   * Run the steps in turn, and give what each has printed. Without noRetry a backend may run them twice.
   * @param {string[]} steps
   */
  async exec(...steps) {
    const script = ["", ...steps, ""].join(`\necho ${this.mark}.\n`);
    const options = {
      user: this.command.user,
      noRetry: true,
      attemptTimeoutMs: (this.command.timeout + GRACE_S) * 1000,
    };
    const { exitCode, stdout, stderr } = await this.backend.exec(this.handle, script, options);
    const printed = String(stdout).split(`${this.mark}.`).slice(1, -1);
    if (printed.length === steps.length) return printed;

    const said = String(stderr || stdout)
      .replaceAll(`${this.mark}.`, "")
      .trim()
      .slice(-500);
    throw new Failure("ProviderError", `the sandbox's shell ended early, with status ${exitCode}: ${said}`);
  }

  /** Output of one page or less takes this call alone. */
  async start() {
    const [out, err] = CHANNELS.map((channel) => `${this.spool}/${channel}`);
    const [report, ...pages] = await this.exec(
      `mkdir -m 700 ${this.spool} || exit
      (${invocation(this.command, this.mark)}) >${out} 2>${err} </dev/null && set -- 0 || set -- $?
      for f in ${out} ${err}; do
        if [ -f "$f" ] && [ ! -s "$f" ]; then set -- $* 0; else set -- $* $(wc -c <"$f"); fi
      done
      echo "status $*"`,
      printPage(out, 0),
      `${printPage(err, 0)}; [ $2 -gt ${PAGE} ] || [ $3 -gt ${PAGE} ] || rm -r ${this.spool}`,
    );
    const numbers = /status (\d+) (\d+) (\d+)/.exec(report);
    if (!numbers) throw new Failure("ProviderError", "the command's output was removed from the sandbox's TMPDIR");

    const [status, ...sizes] = numbers.slice(1).map(Number);
    return { status, sizes, pages };
  }

  /** @param {string} channel @param {number} size @param {string} first @param {Write} write */
  async deliver(channel, size, first, write) {
    for (let page = 0; page * PAGE < size; page++) {
      const [text] = page === 0 ? [first] : await this.exec(printPage(`${this.spool}/${channel}`, page));
      const bytes = Buffer.from(text, "base64");
      const wanted = Math.min(PAGE, size - page * PAGE);
      if (bytes.length < wanted) throw new Failure("ProviderError", "the backend lost part of the command's output");
      await write(channel, bytes.subarray(0, wanted));
    }
  }

  /** timeout has killed the process group. A child that left it still has the mark in its environment. */
  killStrays() {
    const strays = `grep -l ABX_COMMAND=${this.mark} /proc/[0-9]*/environ | cut -d / -f 3`;
    return this.exec(`{ kill -KILL $(${strays}); } 2>/dev/null || :`);
  }
}

/**
 * Run a command to its end, pass on its output, and give its exit code.
 * @param {Json} backend @param {Json} handle @param {Command} command @param {Write} write
 */
export async function runCommand(backend, handle, command, write) {
  const run = new Run(backend, handle, command);
  const started = performance.now();
  const { status, sizes, pages } = await run.start();
  const late = status === KILLED && performance.now() - started >= command.timeout * 1000;
  try {
    if (late) await run.killStrays();
    for (const [index, channel] of CHANNELS.entries()) {
      await run.deliver(channel, late ? Math.min(sizes[index], PAGE) : sizes[index], pages[index], write);
    }
  } finally {
    if (Math.max(...sizes) > PAGE) await run.exec(`rm -r ${run.spool}`);
  }
  if (late) throw timedOut(command.timeout);
  return status;
}
