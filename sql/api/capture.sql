-- No SECURITY DEFINER: a row becomes JSON with its writer's rights, because that can run a user's cast.
-- The library takes the owner's rights for the insert alone.
CREATE OR REPLACE FUNCTION webhooks.capture() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_capture';
COMMENT ON FUNCTION webhooks.capture IS
    'An AFTER ... FOR EACH ROW trigger that publishes row changes: capture(''<columns, or *>'' [, ''<tenant column>'']'
    ' [, ''subject=<column>''] [, ''name=<prefix of the type>''])';
