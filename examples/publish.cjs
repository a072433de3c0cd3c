// publish.cjs INVOICE_ID: marks an invoice paid and publishes that. Reads libpq's PG* variables.
const { Client } = require("pg");

async function pay(invoiceId) {
  // A transaction needs one client: pool.query may use another for each statement.
  const db = new Client();
  await db.connect();
  try {
    await db.query("BEGIN");
    await db.query("UPDATE invoices SET paid = true WHERE id = $1", [invoiceId]);
    // Left to itself, node-postgres would send an array payload as a PostgreSQL array.
    await db.query("INSERT INTO webhooks.outbox (id, type, payload) VALUES ($1, $2, $3)", [
      `invoice-${invoiceId}-paid`,
      "invoice.paid",
      JSON.stringify({ id: invoiceId }),
    ]);
    await db.query("COMMIT");
  } finally {
    await db.end(); // rolls back what was not committed
  }
}

pay(Number(process.argv[2]));
