"""Channels, and the outbox's check of the columns that came with them."""

import hashlib

import pytest


@pytest.fixture
def publisher(db):
    return db.connect(db.cluster.create_role("webhooks_publisher"))


def owed(db):
    db.wait_drained()
    return dict(db.rows("""SELECT subscription_id, string_agg(event_id, ' ' ORDER BY event_id)
                           FROM webhooks.deliveries GROUP BY 1"""))


@pytest.mark.parametrize("postponed", [False, True])
def test_fan_out_explain_and_replay_agree(db, publisher, receiver, postponed):
    for name, channels in [("all", None), ("some", [" z ", "é", "a"]), ("other", ["A"])]:
        db.subscribe(receiver.url, id=name, channels=channels)
    db.execute("SELECT webhooks.set_control('fanout', %s)", not postponed)
    for name, channels in [("none", None), ("empty", []), ("az", ["a", "z"]), ("bz", ["b", "z"]), ("e", ["é"])]:
        publisher.publish(id=name, channels=channels)
    db.wait("SELECT count(*) = 5 FROM webhooks.events")
    db.execute("SELECT webhooks.set_control('fanout', true)")
    assert owed(db) == {"all": "az bz e empty none", "some": "az bz e"}
    assert db.value("SELECT channels FROM webhooks.events WHERE id = 'bz'") == ["b", "z"]
    assert dict(db.rows("SELECT subscription_id, outcome FROM webhooks.explain('bz')")) == {
        "all": "sent", "some": "sent", "other": "other_channel"}

    replay = "SELECT webhooks.replay(tenant => 'default', include => 'missing')"
    assert db.value(replay) == 0
    db.update("other", channels=["b"])
    assert db.value(replay) == 1
    assert owed(db)["other"] == "bz"


def test_the_limits(db, publisher, receiver):
    names = [hashlib.shake_128(str(n).encode()).hexdigest(128)[:255] for n in range(1001)]
    subscription = db.subscribe(receiver.url, channels=names[:1000])
    publisher.publish(channels=names[900:1000])
    assert owed(db).keys() == {subscription.id}
    assert db.value("SELECT channels FROM webhooks.events") == names[900:1000]

    insert = "INSERT INTO webhooks.outbox (type, payload, channels) VALUES ('a', '1', %s)"
    update = "UPDATE webhooks.subscriptions SET channels = %s"
    for channels, sqlstate in [(names, "54000"), (["a", None], "22004"), ([""], "22023"), (["a\nb"], "22023"),
                               (["x" * 256], "22023")]:
        for error in (publisher.error(insert, channels), db.error(update, channels)):
            assert error.sqlstate == sqlstate and "channels" in error.message_primary
    assert publisher.error(insert, names[:101]).sqlstate == "54000"
    assert "space" in publisher.error(insert, ["a "]).message_primary
    # An empty list is neither "all" nor "none" by accident.
    assert "empty" in db.error(update, []).message_primary


def test_discard_keeps_channels_and_erase_removes_them(db):
    for name in ("discarded", "erased", "relayed"):
        db.publish(id=name, channels=["user_7"], deliver_at=None if name == "relayed" else "2999-01-01")
    db.wait("SELECT true FROM webhooks.events")
    db.execute("""SELECT webhooks.discard(event_id => 'discarded', pending => true);
                  SELECT webhooks.erase(event_id => id) FROM unnest('{erased,relayed}'::text[]) id""")
    assert dict(db.rows("SELECT id, channels FROM webhooks.events")) == {
        "discarded": ["user_7"], "erased": None, "relayed": None}


def test_a_publisher_gives_relay_at_only_as_default(db, publisher):
    insert = "INSERT INTO webhooks.outbox (relay_at, created_at, type, payload) VALUES "
    for value in ("now()", "'infinity'", "'2000-01-01'", "webhooks._relay_stamp() - interval '1 hour'"):
        error = publisher.error(insert + f"({value}, DEFAULT, 'a', '1')")
        assert (error.sqlstate, error.message_primary) == ("42501", "permission denied to set relay_at")
    publisher.execute(insert + ", ".join(["(DEFAULT, DEFAULT, 'a', '1')"] * 3))
    db.wait("SELECT count(*) = 3 FROM webhooks.events")
