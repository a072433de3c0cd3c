// A webhook sender as one would build it for speed on graphile-worker: a job per delivery, Standard Webhooks
// signatures, undici's lowest-level call and a batched attempt log. It runs until its input ends.
import { createHmac, createSecretKey, randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { createSecureContext } from "node:tls";
import { Logger, run } from "graphile-worker";
import pg from "pg";
import { Pool, buildConnector } from "undici";

const config = JSON.parse(readFileSync(process.argv[2], "utf8"));
const BATCH_DELAY_MS = 20;

// Like the extension, it does not wait for the disk to note what was sent.
const pgPool = new pg.Pool({ ...config.database, max: 10, options: "-c synchronous_commit=off" });
const stop = (error) => {
  console.error(error);
  process.exit(1);
};
pgPool.on("error", stop).on("connect", (client) => client.on("error", stop));

const connect = buildConnector({
  // Node.js may come with an OpenSSL of its own, which ignores the system's choice of key exchange.
  secureContext: createSecureContext({ ca: readFileSync(config.caFile), ecdhCurve: config.keyExchange }),
  lookup: (_name, _options, done) => done(null, [{ address: "127.0.0.1", family: 4 }]),
  maxCachedSessions: config.urls.length,
});
const poolOptions = { connect, connections: config.connections, keepAliveTimeout: 300_000 };
const pools = new Map();
const subscriptions = config.urls.map((url) => {
  const { origin, pathname } = new URL(url);
  if (!pools.has(origin)) pools.set(origin, new Pool(origin, poolOptions));
  return { pool: pools.get(origin), path: pathname, key: createSecretKey(randomBytes(32)) };
});

function post({ pool, path }, headers, body) {
  return new Promise((resolve, reject) => {
    let status;
    pool.dispatch(
      { method: "POST", path, headers, body, headersTimeout: 10_000 },
      {
        onRequestStart() {},
        onResponseStart: (_controller, code) => void (status = code),
        onResponseData() {},
        onResponseEnd: () => resolve(status),
        onResponseError: (_controller, error) => reject(error),
      },
    );
  });
}

let attempts = [];
function logAttempt(attempt) {
  if (attempts.push(attempt) > 1) return;
  setTimeout(() => {
    const values = [JSON.stringify(attempts)];
    attempts = [];
    pgPool
      .query({ name: "log", text: "INSERT INTO attempts SELECT * FROM json_populate_recordset(NULL::attempts, $1)", values })
      .catch(stop);
  }, BATCH_DELAY_MS);
}

async function deliver({ subscription, type, version, data }, { job }) {
  const target = subscriptions[subscription];
  const id = `dlv_${job.id}`;
  const started = Date.now();
  const timestamp = String(Math.floor(started / 1000));
  const body = Buffer.from(JSON.stringify({ id, type, version, timestamp: job.created_at, data }));
  const signature = createHmac("sha256", target.key).update(`${id}.${timestamp}.`).update(body).digest("base64");
  const headers = {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": `v1,${signature}`,
    "event-type": type,
    "event-version": version,
  };
  const status = await post(target, headers, body);
  logAttempt({ job_id: job.id, subscription, number: job.attempts, started_ms: started, duration_ms: Date.now() - started, status });
  if (status >= 300) throw new Error(`HTTP ${status}`);
}

process.env.NO_LOG_SUCCESS = "1";
const isFailedJob = (message) => message.startsWith("Failed task");
const runner = await run({
  pgPool,
  taskList: { deliver },
  logger: new Logger(() => (level, message) => level === "error" && !isFailedJob(message) && console.error(message)),
  preset: {
    worker: {
      concurrentJobs: config.concurrency,
      localQueue: { size: config.localQueueSize },
      completeJobBatchDelay: BATCH_DELAY_MS,
      failJobBatchDelay: BATCH_DELAY_MS,
    },
  },
});
console.log("ready");
await text(process.stdin);
await runner.stop();
process.exit(0);
