-- The tables of receiver.cjs and receiver.py, in the receiver's own database.
CREATE TABLE claimed_deliveries (id text PRIMARY KEY, claimed_at timestamptz NOT NULL DEFAULT now());
CREATE TABLE receipts (invoice_id bigint NOT NULL);
