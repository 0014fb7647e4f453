// A Daytona and a Vercel with one sandbox, which answer every command at once without running it. It prints its port.
import { createServer } from "node:http";
import { output } from "./echo_hello.mjs";

const now = Date.now();
const common = { status: "running", createdAt: now, updatedAt: now, cwd: "/", region: "r", timeout: 3600000 };
const box = {
  sandbox: { ...common, name: "one", persistent: false, currentSessionId: "s" },
  session: { ...common, id: "s", memory: 2048, vcpus: 1, requestedAt: now },
  routes: [],
};
const command = { id: "c", name: "echo", args: [], cwd: "/", sessionId: "s", startedAt: now };

/** @param {string} request */
function vercelEvents(request) {
  const lines = output(request).map(({ type, text }) => ({ stream: type, data: `${text}\n` }));
  const events = [{ command: { ...command, exitCode: null } }, ...lines, { command: { ...command, exitCode: 0 } }];
  return events.map((event) => `${JSON.stringify(event)}\n`).join("");
}

/**
 * Under abx's scripts, each line has its stream's marker.
 * @param {string} request
 */
function daytonaResult(request) {
  const lines = output(request);
  if (lines.length === 1) return `${lines[0].text}\n`;
  return lines.map(({ type, text }) => `${type === "stdout" ? "\x01" : "\x02"}${text}\n`).join("");
}

/**
 * @param {string} path
 * @param {string} request
 * @param {string | undefined} host
 */
function answer(path, request, host) {
  if (path.includes("/sandboxes")) return box;
  if (path.endsWith("/execute")) return { exitCode: 0, result: daytonaResult(request) };
  return { id: "one", name: "one", state: "started", labels: {}, toolboxProxyUrl: `http://${host}/toolbox` };
}

const server = createServer((request, response) => {
  let body = "";
  request.setEncoding("latin1").on("data", (text) => (body += text));
  request.on("end", () => {
    const [path] = String(request.url).split("?");
    const streams = path.endsWith("/cmd");
    response.setHeader("Content-Type", streams ? "application/x-ndjson" : "application/json");
    response.end(streams ? vercelEvents(body) : JSON.stringify(answer(path, body, request.headers.host)));
  });
});
server.listen(0, "127.0.0.1", () => {
  console.log(/** @type {import("node:net").AddressInfo} */ (server.address()).port);
});
