// svix_sdk.mjs PACKAGE SERVER TOKEN RECEIVER: makes every call of that SDK which the server answers, and checks what the
// SDK makes of the response. It prints the requests that it made, and the endpoint's secret.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

const [name, serverUrl, token, url] = process.argv.slice(2);
const { Svix, messageInRaw } = await import(name);
const isFirstLine = name === "svix";
const [types, replace] = isFirstLine ? ["filterTypes", "update"] : ["eventTypes", "upsert"];

const requests = new Set();
const options = {
  serverUrl,
  fetch(target, init) {
    requests.add(`${init.method} ${target.pathname}`);
    return fetch(target, init);
  },
};
const svix = new Svix(token, options);
const fails = (call, code) => assert.rejects(call, (error) => error.code === code && (code >= 500 || Boolean(error.body.detail)));

async function until(call) {
  for (;; await setTimeout(20)) {
    const result = await call();
    if (result) return result;
  }
}

await svix.health.get();

const schemas = { 1: { type: "object", examples: [{ example: true }] } };
await svix.eventType.create({ name: "order.paid", description: "Paid", schemas });
await svix.eventType[replace]("order.sent", { description: "Sent" });
await svix.eventType.patch("order.sent", { deprecated: true });
assert.deepEqual((await svix.eventType.get("order.paid")).schemas, schemas);
const spec = { webhooks: { "order.lost": { post: { description: "Lost" } } } };
assert.equal((await svix.eventType.importOpenapi({ spec, dryRun: true })).data.toModify[0].name, "order.lost");
await svix.eventType.delete("order.sent");
assert.deepEqual((await svix.eventType.list()).data.map((type) => type.name), ["order.paid"]);

const app = await svix.application.create({ name: "Acme", uid: "acme" });
assert.deepEqual(await svix.application.getOrCreate({ name: "Other", uid: "acme" }), app);
await fails(svix.application.create({ name: "Acme", uid: "acme" }), 409);
await svix.application[replace](app.id, { name: "Acme Ltd", uid: "acme" });
await svix.application.patch("acme", { metadata: { plan: "large" } });
assert.deepEqual((await svix.application.list()).data, [await svix.application.get("acme")]);

const { endpoint, message, messageAttempt } = svix;
await fails(endpoint.create("acme", { url: "ftp://hooks.test/" }), 422);
const made = await endpoint.create("acme", { url, uid: "main", channels: ["eu"] });
await endpoint[replace]("acme", made.id, { url, uid: "main", [types]: ["order.paid"] });
assert.deepEqual((await endpoint.patch("acme", "main", { description: "Main" }))[types], ["order.paid"]);
assert.deepEqual((await endpoint.list("acme")).data, [await endpoint.get("acme", "main")]);
await endpoint[isFirstLine ? "updateHeaders" : "setHeaders"]("acme", "main", { headers: { "X-Region": "eu" } });
await endpoint.patchHeaders("acme", "main", { headers: { Authorization: "Bearer hidden" } });
assert.deepEqual(await endpoint.getHeaders("acme", "main"), { headers: { "X-Region": "eu" }, sensitive: ["Authorization"] });
await endpoint.rotateSecret("acme", "main", {});
const { key } = await endpoint.getSecret("acme", "main");

const event = { eventType: "order.paid", eventId: "order-1", channels: ["eu"], payload: { cents: 1 } };
const sent = await message.create("acme", event, { idempotencyKey: "first" });
assert.equal((await message.create("acme", event, { idempotencyKey: "first" })).id, sent.id);
await fails(message.create("acme", event), 409);
assert.deepEqual((await message.get("acme", "order-1", { withContent: true })).payload, event.payload);
await fails(message.get("acme", "order-2"), 404);

const attempts = async (count) => {
  const { data } = await messageAttempt.listByEndpoint("acme", "main", { eventTypes: ["order.paid", "other"] });
  return data.length === count && data;
};
const [attempt] = await until(() => attempts(1));
assert.deepEqual([attempt.msgId, attempt.status, attempt.responseStatusCode], [sent.id, 0, 200]);
assert.equal((await messageAttempt.get("acme", sent.id, attempt.id)).url, url);
assert.equal((await messageAttempt.listByMsg("acme", sent.id, { after: new Date(0) })).data[0].id, attempt.id);
assert.equal((await messageAttempt.listAttemptedMessages("acme", "main")).data[0].statusText, "success");
assert.equal((await messageAttempt.listAttemptedDestinations("acme", sent.id)).data[0].id, made.id);
await messageAttempt.expungeContent("acme", sent.id, attempt.id);
await messageAttempt.resend("acme", sent.id, "main");
await until(() => attempts(2));
const since = sent.timestamp;
for (const call of ["recover", "replayMissing", "bulkReplay"]) {
  assert.equal((await endpoint[call]("acme", "main", { since })).status, "finished");
}
await until(() => attempts(3));
assert.equal((await endpoint.getStats("acme", "main")).success, 1);
if (!isFirstLine) assert.equal((await endpoint.getAttemptStats("acme", "main", { since })).success, 3);

await endpoint.sendExample("acme", "main", { eventType: "order.paid" });
await until(() => attempts(4));
await message.create("acme", messageInRaw("order.paid", "[1.0,  2]"));
await until(() => attempts(5));
const first = await message.list("acme", { limit: 2 });
const rest = await message.list("acme", { iterator: first.iterator });
assert.deepEqual([first.done, rest.done, rest.data.map((each) => each.id)], [false, true, [sent.id]]);
await message.expungeContent("acme", sent.id);
await fails(svix.integration.list("acme"), 501);

const customer = async () => new Svix((await svix.authentication.appPortalAccess("acme", {})).token, options);
const [leaving, expiring] = [await customer(), await customer()];
await leaving.authentication.logout();
await fails(leaving.endpoint.list("acme"), 401);
await fails(expiring.message.create("acme", event), 403);
await svix.authentication.expireAll("acme", {});
await fails(expiring.endpoint.list("acme"), 401);

await endpoint.delete("acme", "main");
await svix.application.delete("acme");
await fails(svix.application.get("acme"), 404);
console.log(JSON.stringify({ requests: [...requests], key, messageId: sent.id }));
