// Receives webhooks of the standard scheme. Reads WEBHOOK_SECRET, PORT and libpq's PG* variables.
const { createHmac, timingSafeEqual } = require("node:crypto");
const { createServer } = require("node:http");
const { buffer } = require("node:stream/consumers");
const { Pool } = require("pg");

const KEY = Buffer.from(process.env.WEBHOOK_SECRET.replace(/^whsec_/, ""), "base64");
const WINDOW_SECONDS = 5 * 60;
const MAX_BODY_BYTES = 5 * 1024 * 1024;
const pool = new Pool().on("error", console.error);

function isAuthentic(headers, body) {
  const { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": signatures = "" } = headers;
  if (!/^\d+$/.test(timestamp) || Math.abs(Date.now() / 1000 - timestamp) > WINDOW_SECONDS) return false;
  const mac = createHmac("sha256", KEY).update(`${id}.${timestamp}.`).update(body);
  const expected = Buffer.from(`v1,${mac.digest("base64")}`);
  // There is a signature for each key during a rotation.
  return signatures
    .split(" ")
    .map((signature) => Buffer.from(signature))
    .some((signature) => signature.length === expected.length && timingSafeEqual(signature, expected));
}

async function handleOnce(deliveryId, event) {
  // One transaction: a repeat waits for the claim, and a failure gives it up.
  const db = await pool.connect();
  try {
    await db.query("BEGIN");
    const claim = await db.query("INSERT INTO claimed_deliveries VALUES ($1) ON CONFLICT DO NOTHING", [deliveryId]);
    if (claim.rowCount === 1 && event.type === "invoice.paid") {
      await db.query("INSERT INTO receipts VALUES ($1)", [event.data.id]);
    }
    await db.query("COMMIT");
    db.release();
  } catch (error) {
    db.release(error); // closes the connection, which rolls back
    throw error;
  }
}

async function status(request) {
  if (!(request.headers["content-length"] <= MAX_BODY_BYTES)) return 413;
  const body = await buffer(request);
  if (!isAuthentic(request.headers, body)) return 401;
  await handleOnce(request.headers["webhook-id"], JSON.parse(body));
  return 204;
}

const server = createServer(async (request, response) => {
  try {
    response.statusCode = await status(request);
  } catch (error) {
    console.error(error.message);
    response.statusCode = 503;
  }
  response.end();
});
server.listen(process.env.PORT ?? 8080, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/`));
