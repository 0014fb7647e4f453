// Usage: e2b_sdk.mjs FOLDER.  E2B's own SDKs, installed in the folder and unmodified, under `abx e2b run`.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createRequire } from "node:module";

const load = createRequire(`${process.argv[2]}/`);
const { Sandbox } = load("e2b");
const { Sandbox: Interpreter } = load("@e2b/code-interpreter");

async function lifecycle(box) {
  const metadata = { "a b": "c&d=é" };
  const others = await Promise.all([1, 2, 3].map(() => Sandbox.create({ metadata })));
  const pages = Sandbox.list({ query: { metadata }, limit: 2 });
  assert.deepEqual([(await pages.nextItems()).length, (await pages.nextItems()).length, pages.hasNext], [2, 1, false]);
  const sleeper = await others[0].commands.run("sleep 99", { background: true });
  for (const other of others) assert.equal(await other.kill(), true);
  assert.deepEqual([await others[0].kill(), await others[0].isRunning()], [false, false]);
  await assert.rejects(sleeper.wait(), /sandbox was killed/);

  await box.setTimeout(1000_000);
  assert.ok((await box.getInfo()).endAt > Date.now() + 900_000);
  await box.files.write("kept", "state");
  assert.deepEqual([await box.pause(), await box.pause(), (await box.getInfo()).state], [true, false, "paused"]);
  assert.equal(await (await Sandbox.connect(box.sandboxId)).isRunning(), true);
  const { snapshotId } = await box.createSnapshot({ name: "saved" });
  const copy = await Sandbox.create(snapshotId);
  assert.equal(await copy.files.read("kept"), "state");
  await copy.kill();
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
}

async function commands(box) {
  const { stdout, stderr } = await box.commands.run("echo $WHO $A; pwd >&2", { envs: { A: "é" }, cwd: "/tmp" });
  assert.deepEqual([stdout, stderr], ["sdk é\n", "/tmp\n"]);
  await assert.rejects(box.commands.run("exit 3"), { exitCode: 3 });
  await assert.rejects(box.commands.run("sleep 99", { timeoutMs: 300 }), { name: "TimeoutError" });

  const started = await box.commands.run("cat", { background: true, stdin: true });
  assert.ok((await box.commands.list()).some(({ pid }) => pid === started.pid));
  await started.disconnect();
  const again = await box.commands.connect(started.pid);
  await again.sendStdin("typed");
  await again.closeStdin();
  assert.equal((await again.wait()).stdout, "typed");
  assert.equal(await (await box.commands.run("sleep 99", { background: true })).kill(), true);
}

async function terminal(box) {
  const seen = [];
  const first = await box.pty.create({ cols: 80, rows: 24, envs: { A: "b" }, onData() {} });
  await first.disconnect();
  const shell = await box.pty.connect(first.pid, { onData: (data) => seen.push(data) });
  await box.pty.resize(shell.pid, { cols: 99, rows: 30 });
  await box.pty.sendInput(shell.pid, Buffer.from("echo $A-$(stty size); exit\n"));
  assert.equal((await shell.wait()).exitCode, 0);
  assert.match(Buffer.concat(seen).toString(), /b-30 99/);
}

async function files(box) {
  const big = randomBytes(3 << 20);
  const entries = [
    { path: 'd/a "\\é', data: "text" },
    { path: "d/e/big", data: new Blob([big]) },
  ];
  await box.files.write(entries);
  await box.files.write("streamed", new Blob([big]).stream(), { gzip: true });
  assert.equal(await box.files.read(entries[0].path), "text");
  for (const path of ["d/e/big", "streamed"]) {
    const stream = await box.files.read(path, { format: "stream" });
    assert.ok(big.equals(Buffer.from(await new Response(stream).arrayBuffer())));
  }
  assert.equal((await box.files.list("d", { depth: 2 })).length, 3);
  assert.equal((await box.files.rename("d/e/big", "moved")).size, big.length);
  await box.files.remove("d");
  await assert.rejects(box.files.read("d"), { name: "FileNotFoundError" });

  let onEvent;
  const event = new Promise((resolve) => (onEvent = resolve));
  const handle = await box.files.watchDir("/tmp", onEvent, { includeEntry: true });
  await box.files.makeDir("/tmp/seen");
  const { name, type, entry } = await event;
  assert.deepEqual([name, type, entry.type], ["seen", "create", "dir"]);
  await handle.stop();
}

async function code(box) {
  // The code cannot end unless its output has come first.
  const waiting = "import os, time\nprint('early', end='')\nwhile not os.path.exists('go'): time.sleep(0.01)\n6 * 7";
  const run = await box.runCode(waiting, { onStdout: ({ line }) => box.files.write("go", line) });
  assert.deepEqual([run.logs.stdout, run.text], [["early"], "42"]);
  const rich = "class A:\n def _repr_html_(self): return '<p>'\n def _repr_png_(self): return b'png'\nA()";
  const [{ html, png }] = (await box.runCode(rich)).results;
  assert.deepEqual([html, atob(png)], ["<p>", "png"]);

  const context = await box.createCodeContext({ language: "javascript", cwd: "/tmp" });
  await box.runCode("const where = process.cwd()", { context });
  assert.equal((await box.runCode("where", { context })).text, "/tmp");
  await box.restartCodeContext(context);
  assert.equal((await box.runCode("where", { context })).error.name, "ReferenceError");
  await box.removeCodeContext(context);
  assert.equal((await box.listCodeContexts()).length, 1);
}

for (const scenario of [lifecycle, commands, terminal, files, code]) {
  const box = await (scenario === code ? Interpreter : Sandbox).create({ envs: { WHO: "sdk" } });
  await scenario(box);
  assert.equal(await box.kill(), true);
}
