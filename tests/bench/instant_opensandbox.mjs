// An OpenSandbox that has one sandbox and answers every command at once, without running it. It prints its port.
import { createServer } from "node:http";

/**
 * The lines that `echo hello` gives. Under abx's scripts they are base64, after a pid and before the wrapper's mark.
 * @param {string} request
 */
function output(request) {
  const id = /launch (abx-\w+)/.exec(request)?.[1];
  if (id === undefined) return [{ type: "stdout", text: "hello" }];
  const mark = `\xc1${id}E000`;
  return [
    ...["#begin", btoa("7\n"), btoa("hello\n"), btoa(mark)].map((text) => ({ type: "stdout", text })),
    ...["#begin", btoa(mark)].map((text) => ({ type: "stderr", text })),
  ];
}

const sandbox = { id: "one", status: { state: "Running" }, createdAt: new Date().toISOString(), entrypoint: ["true"] };

const server = createServer((request, response) => {
  let body = "";
  request.setEncoding("latin1").on("data", (text) => (body += text));
  request.on("end", () => {
    if (request.url === "/command") {
      const events = [{ type: "init", text: "1" }, ...output(body), { type: "execution_complete" }];
      response.setHeader("Content-Type", "text/event-stream");
      response.end(events.map((event) => `${JSON.stringify(event)}\n\n`).join(""));
    } else {
      response.setHeader("Content-Type", "application/json");
      response.end(JSON.stringify(request.url?.includes("/endpoints/") ? { endpoint: request.headers.host } : sandbox));
    }
  });
});
server.listen(0, "127.0.0.1", () => {
  console.log(/** @type {import("node:net").AddressInfo} */ (server.address()).port);
});
