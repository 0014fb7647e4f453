// An E2B that has one sandbox and answers every command at once, without running it. It prints its port.
import { createServer } from "node:http";

/**
 * @param {number} flags
 * @param {object} message
 */
function envelope(flags, message) {
  const text = Buffer.from(JSON.stringify(message));
  const head = Buffer.from([flags, 0, 0, 0, 0]);
  head.writeUInt32BE(text.length, 1);
  return Buffer.concat([head, text]);
}

const sandbox = JSON.stringify({ sandboxID: "one", templateID: "base", clientID: "c", envdVersion: "0.6.13" });
const events = Buffer.concat([
  envelope(0, { event: { start: { pid: 7 } } }),
  envelope(0, { event: { data: { stdout: btoa("hello\n") } } }),
  envelope(0, { event: { end: { exited: true, status: "exit status 0" } } }),
  envelope(2, {}),
]);

const server = createServer((request, response) => {
  const isCommand = request.url === "/process.Process/Start";
  request.resume().on("end", () => {
    response.statusCode = isCommand ? 200 : 201;
    response.setHeader("Content-Type", isCommand ? "application/connect+json" : "application/json");
    response.end(isCommand ? events : sandbox);
  });
});
server.listen(0, "127.0.0.1", () => {
  console.log(/** @type {import("node:net").AddressInfo} */ (server.address()).port);
});
