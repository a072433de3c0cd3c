"""An outbox row that cannot move holds up the later rows of its ordering key, and nothing else."""

import pytest

OBSTACLES = {
    "locked": ("BEGIN; SELECT FROM webhooks.outbox WHERE id = 'first' FOR UPDATE", "ROLLBACK"),
    # As on a full disk, storing it fails.
    "failing": ("CREATE INDEX trap ON webhooks._event ((1 / (id <> 'first')::integer))", "DROP INDEX webhooks.trap"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_row_that_is_passed_over_keeps_its_place_in_its_key(db, receiver, obstacle):
    block, unblock = OBSTACLES[obstacle]
    db.subscribe(receiver.url, ordered=True)
    db.execute("SELECT webhooks.set_control('relay', false)")
    for event_id, key in [("first", "k"), ("second", "k"), ("other", "j")]:
        db.publish(id=event_id, ordering_key=key)
    user = db.connect()
    user.execute(block)
    db.execute("SELECT webhooks.set_control('relay', true)")
    db.wait_deliveries("succeeded")
    db.publish(id="third", ordering_key="k")
    db.publish(id="keyless")
    db.wait("SELECT state = 'succeeded' FROM webhooks.deliveries WHERE event_id = 'keyless'")
    user.execute(unblock)
    db.wait_drained()
    assert receiver.event_ids() == ["other", "keyless", "first", "second", "third"]
