// A Daytona and a Vercel with one sandbox, which answer every command at once without running it. It prints its port.
import { createHash } from "node:crypto";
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
 * A command's id is the start of its launch, from which its log follows.
 * @param {string} path
 * @param {string} request
 * @param {string | undefined} host
 */
function answer(path, request, host) {
  if (path.includes("/sandboxes")) return box;
  if (path.endsWith("/execute")) return { exitCode: 0, result: "hello\n" };
  if (path.endsWith("/exec")) return { cmdId: `launch-${/launch\W+(abx-\w+)/.exec(request)?.[1]}` };
  if (path.includes("/session")) return {};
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
server.on("upgrade", (request, socket) => {
  const key = `${request.headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
  const accept = `Sec-WebSocket-Accept: ${createHash("sha1").update(key).digest("base64")}`;
  const head = ["HTTP/1.1 101 Switching Protocols", "Upgrade: websocket", "Connection: Upgrade", accept, "\r\n"];
  const frames = output(String(request.url)).map(({ type, text }) => {
    const line = `${(type === "stdout" ? "\x01" : "\x02").repeat(3)}${text}\n`;
    return `\x82${String.fromCharCode(line.length)}${line}`;
  });
  socket.on("error", () => socket.destroy()).resume();
  socket.end(`${head.join("\r\n")}${frames.join("")}\x88\x02\x03\xe8`, "latin1");
});
server.listen(0, "127.0.0.1", () => {
  console.log(/** @type {import("node:net").AddressInfo} */ (server.address()).port);
});
