-- The indexes that lead from an id to its event. They are apart from events.sql so that an update can build them.

-- For a generated id, an entry is half as large as one of the id and the tenant. A query must name these expressions, as
-- _event_named does.
CREATE UNIQUE INDEX _event_id ON webhooks._event (webhooks._id_key(id), webhooks._id_digest(id, tenant));

-- A delivery's id holds its event's created_at. So does a generated event id, and _event_id finds those.
CREATE INDEX _event_created ON webhooks._event (created_at) WHERE NOT webhooks._id_tells_time(id, created_at);
