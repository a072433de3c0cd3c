"""publish.py INVOICE_ID: marks an invoice paid and publishes that. Reads libpq's PG* variables."""

import sys

import psycopg
from psycopg.types.json import Json

invoice_id = int(sys.argv[1])

# The block commits both statements, or neither.
with psycopg.connect() as db:
    db.execute("UPDATE invoices SET paid = true WHERE id = %s", [invoice_id])
    db.execute("INSERT INTO webhooks.outbox (id, type, payload) VALUES (%s, %s, %s)",
               [f"invoice-{invoice_id}-paid", "invoice.paid", Json({"id": invoice_id})])
