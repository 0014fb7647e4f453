// Keeps an account's deadlines after its host has gone. The host posts it; it ends with the account's last sandbox,
// or when a later one has taken over.
import * as fs from "node:fs";
import { join } from "node:path";
import { Checkpoints } from "./checkpoints.mjs";
import { load } from "./package.mjs";
import { Sandboxes } from "./sandboxes.mjs";

/** A day after the latest possible deadline, a destroy that still fails is left to the next host. */
const SERVICE_MAX_MS = 2 * 86400 * 1000;

const { path, initialization } = JSON.parse(fs.readFileSync(3, "utf8"));
const { module, variables } = await load(path, initialization);
const sandboxes = new Sandboxes(module.backend, initialization.config, variables);
const post = join(sandboxes.shelf.folder, `${sandboxes.account}.warden`);

function leaveIfIdle() {
  if (fs.readFileSync(post, "utf8") !== String(process.pid) || sandboxes.live().length === 0) process.exit();
}

// This deletes the checkpoints that wait for a sandbox's end.
new Checkpoints(module, sandboxes);
fs.writeFileSync(post, String(process.pid));
setTimeout(process.exit, SERVICE_MAX_MS);
await sandboxes.adopt();
fs.watch(sandboxes.shelf.folder, leaveIfIdle);
leaveIfIdle();
