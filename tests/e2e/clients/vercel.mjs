// Usage: vercel.mjs FOLDER URL TOKEN.  Vercel's own SDK, installed in the folder, uses what abx uses.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

const [folder, url, token] = process.argv.slice(2);
const { Sandbox, Snapshot } = createRequire(`${folder}/`)("@vercel/sandbox");
const toMock = (address, options) => fetch(`${url}${String(address).replace(/^https:\/\/[^/]*(\/api)?/, "")}`, options);
const account = { token, teamId: "team", projectId: "project", fetch: toMock };
const sandbox = await Sandbox.create({ ...account, env: { WHO: "sdk" }, ports: [8080], tags: { by: "sdk" } });

const command = await sandbox.runCommand("sh", ["-c", "echo $WHO; echo b >&2; exit 3"]);
assert.deepEqual([await command.stdout(), await command.stderr(), command.exitCode], ["sdk\n", "b\n", 3]);

await sandbox.writeFiles([{ path: "file", content: Buffer.from("content") }]);
assert.equal(String(await sandbox.readFileToBuffer({ path: "file" })), "content");
assert.match(sandbox.domain(8080), /^https:/);
assert.match((await sandbox.openInteractive()).url, /^ws:/);
assert.equal((await Sandbox.list(account)).sandboxes[0].name, sandbox.name);

await sandbox.extendTimeout(60000);
const { snapshotId } = await sandbox.snapshot({ expiration: 0 });
await sandbox.update({ currentSnapshotId: snapshotId });
const again = await Sandbox.get({ ...account, name: sandbox.name, resume: true });
assert.equal(await (await again.runCommand("cat", ["file"])).stdout(), "content");
await again.delete();
assert.equal((await Snapshot.list(account)).snapshots[0].id, snapshotId);
await (await Snapshot.get({ ...account, snapshotId })).delete();
