// Usage: daytona.mjs FOLDER URL KEY.  Daytona's own SDK, installed in the folder, uses what abx uses.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const [folder, apiUrl, apiKey] = process.argv.slice(2);
const { Daytona } = createRequire(`${folder}/`)("@daytonaio/sdk");
const daytona = new Daytona({ apiUrl, apiKey, useDeprecatedPolling: true });
const sandbox = await daytona.create({ envVars: { WHO: "sdk" }, labels: { by: "sdk" } });

assert.equal((await daytona.get(sandbox.id)).labels.by, "sdk");
assert.equal((await sandbox.process.executeCommand("echo $WHO")).result, "sdk\n");

await sandbox.process.createSession("one");
const { cmdId } = await sandbox.process.executeSessionCommand("one", { command: "echo a; echo b >&2", runAsync: true });
let out = "";
let err = "";
await sandbox.process.getSessionCommandLogs(
  "one",
  cmdId,
  (text) => (out += text),
  (text) => (err += text),
);
assert.deepEqual([out, err], ["a\n", "b\n"]);
await sandbox.process.deleteSession("one");

assert.equal((await sandbox.getPreviewLink(8080)).token, "seen");

await sandbox.setTtl(5);
await sandbox.stop();
await sandbox.start();
await daytona.delete(sandbox);
