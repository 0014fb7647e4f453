// Usage: opensandbox.mjs NODE_MODULES_PARENT HOST:PORT KEY.  The vendor's SDK goes through what abx uses of the mock.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const [folder, domain, apiKey] = process.argv.slice(2);
const { ConnectionConfig, Sandbox, SandboxManager } = createRequire(`${folder}/`)("@alibaba-group/opensandbox");
const connect = (key = apiKey) => new ConnectionConfig({ domain, apiKey: key });
const manager = SandboxManager.create({ connectionConfig: connect() });

async function until(look, state) {
  while ((await look()).status.state !== state);
}

async function output(sandbox, command) {
  return (await sandbox.commands.run(command)).logs.stdout.map((line) => line.text);
}

const wish = { connectionConfig: connect(), skipHealthCheck: true, timeoutSeconds: 300 };
const sandbox = await Sandbox.create({ ...wish, image: "python:3.12-slim", env: { WHO: "sdk" }, metadata: { a: "b" } });
await until(() => sandbox.getInfo(), "Running");
assert.ok(await sandbox.isHealthy());
assert.deepEqual((await sandbox.getInfo()).metadata, { a: "b" });
assert.deepEqual(await output(sandbox, "echo $WHO; echo two"), ["sdk", "two"]);

const failed = await sandbox.commands.run("echo oops >&2; exit 3");
assert.deepEqual([failed.logs.stderr[0].text, failed.exitCode], ["oops", 3]);

await sandbox.files.writeFiles([{ path: "deep/a.txt", data: "hello", mode: 640 }]);
assert.equal(await sandbox.files.readFile("deep/a.txt"), "hello");
assert.deepEqual(await output(sandbox, "stat -c %a deep/a.txt"), ["640"]);
await assert.rejects(sandbox.files.readFile("none"), { statusCode: 404 });
assert.match(await sandbox.getEndpointUrl(8000), /^http:.*\/proxy\/8000$/);

await sandbox.renew(900);
assert.ok((await sandbox.getInfo()).expiresAt > Date.now() + 800_000);

const snapshot = await manager.createSnapshot(sandbox.id, { name: "kept" });
await until(() => manager.getSnapshot(snapshot.id), "Ready");
const copy = await Sandbox.create({ ...wish, connectionConfig: connect(), snapshotId: snapshot.id });
await until(() => copy.getInfo(), "Running");
assert.equal(await copy.files.readFile("deep/a.txt"), "hello");
assert.equal((await manager.listSandboxInfos({})).items.length, 2);
await copy.kill();
await manager.deleteSnapshot(snapshot.id);

await sandbox.pause();
await until(() => sandbox.getInfo(), "Paused");
await manager.resumeSandbox(sandbox.id);
await until(() => sandbox.getInfo(), "Running");
await sandbox.kill();
await assert.rejects(sandbox.getInfo(), { statusCode: 404 });
await assert.rejects(SandboxManager.create({ connectionConfig: connect("wrong") }).listSandboxInfos({}), {
  statusCode: 401,
});
process.exit();
