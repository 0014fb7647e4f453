// Usage: opensandbox_peer.mjs FOLDER URL COUNT.  As e2b_peer.py, with the SDK that is installed in the folder.
import { createRequire } from "node:module";

const WARM_UP = 500;

const [folder, domain, count] = process.argv.slice(2);
const { Sandbox } = createRequire(`${folder}/`)("@alibaba-group/opensandbox");
const sandbox = await Sandbox.create({ connectionConfig: { domain }, image: "any" });

/** @param {number} runs */
async function timeRuns(runs) {
  const samples = [];
  while (samples.length < runs) {
    const start = performance.now();
    const { logs } = await sandbox.commands.run("echo hello");
    if (logs.stdout[0]?.text !== "hello") throw new Error("the SDK did not get the output");
    samples.push((performance.now() - start) / 1000);
  }
  return samples;
}

await timeRuns(WARM_UP);
const before = process.cpuUsage();
const samples = await timeRuns(Number(count));
const { user, system } = process.cpuUsage(before);
console.log((user + system) / 1e6 / samples.length, samples.join(" "));
await sandbox.close();
