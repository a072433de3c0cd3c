-- The catalogue of event types. Publishing never reads it.

CREATE TABLE webhooks.event_types (
    name text COLLATE "C" PRIMARY KEY,
    description text,
    schema json,  -- of the payload
    example json,
    deprecated boolean NOT NULL DEFAULT false,
    archived boolean NOT NULL DEFAULT false
);
COMMENT ON TABLE webhooks.event_types IS 'The event types that can be subscribed to; while it is empty, any can';
