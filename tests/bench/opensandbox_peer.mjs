// Usage: opensandbox_peer.mjs FOLDER URL COUNT.  As e2b_peer.py, with the SDK that is installed in the folder.
import { createRequire } from "node:module";
import { report } from "./time_peer.mjs";

const [folder, domain, count] = process.argv.slice(2);
const { Sandbox } = createRequire(`${folder}/`)("@alibaba-group/opensandbox");
const sandbox = await Sandbox.create({ connectionConfig: { domain }, image: "any" });

await report(async () => (await sandbox.commands.run("echo hello")).logs.stdout[0]?.text, Number(count));
await sandbox.close();
