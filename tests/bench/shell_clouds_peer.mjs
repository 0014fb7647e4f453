// Usage: shell_clouds_peer.mjs FOLDER daytona|vercel URL COUNT.  As e2b_peer.py, with the SDK in the folder.
import { createRequire } from "node:module";
import { report } from "./time_peer.mjs";

const [folder, provider, url, count] = process.argv.slice(2);
const load = createRequire(`${folder}/`);

if (provider === "daytona") {
  const { Daytona } = load("@daytonaio/sdk");
  const sandbox = await new Daytona({ apiUrl: url, apiKey: "key", useDeprecatedPolling: true }).create();
  await report(async () => (await sandbox.process.executeCommand("echo hello")).result, Number(count));
} else {
  /** @type {typeof fetch} */
  const toServer = (address, options) => fetch(url + String(address).replace(/^https:\/\/[^/]*(\/api)?/, ""), options);
  const account = { token: "key", teamId: "t", projectId: "p", fetch: toServer };
  const sandbox = await load("@vercel/sandbox").Sandbox.create(account);
  await report(async () => (await sandbox.runCommand("echo", ["hello"])).stdout(), Number(count));
}
