// An OpenSandbox that has one sandbox and answers every command at once, without running it. It prints its port.
import { createServer } from "node:http";
import { output } from "./echo_hello.mjs";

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
