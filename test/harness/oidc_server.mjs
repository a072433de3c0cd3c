// oidc_server.mjs CERTIFICATE KEY CLIENTS: runs oidc-provider on loopback until standard input ends, and prints its URL.
// CLIENTS is a JSON list of {id, secret, auth, lifetime}.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";

const [certificate, key, clientsJson] = process.argv.slice(2);
const clients = JSON.parse(clientsJson);
console.info = console.warn = () => {};  // It warns of its development keys and its storage in memory.
const { default: Provider } = await import("oidc-provider");

const server = createServer({ cert: readFileSync(certificate), key: readFileSync(key) }).listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `https://127.0.0.1:${server.address().port}`;
const provider = new Provider(issuer, {
  clients: clients.map(({ id, secret, auth }) => ({
    client_id: id, client_secret: secret, token_endpoint_auth_method: `client_secret_${auth}`,
    grant_types: ["client_credentials"], redirect_uris: [], response_types: [],
  })),
  scopes: ["hooks:write", "hooks:read"],
  clockTolerance: 0,
  features: { clientCredentials: { enabled: true }, introspection: { enabled: true }, revocation: { enabled: true } },
  ttl: { ClientCredentials: (_context, _token, client) => clients.find(({ id }) => id === client.clientId).lifetime },
});
server.on("request", provider.callback());
console.log(issuer);
process.stdin.resume().on("end", () => process.exit());
