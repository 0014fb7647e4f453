// Reads requests as JSON from stdin, and prints the Authorization that Alibaba's own code gives each.
const { createHash } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { OpenApiUtil } = require("@alicloud/openapi-core");

const [keyId, secret] = process.argv.slice(2);
const sign = (request) => {
  const bodyHash = createHash("sha256").update(request.body).digest("hex");
  return OpenApiUtil.getAuthorization(request, "ACS3-HMAC-SHA256", bodyHash, keyId, secret);
};
console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(sign)));
