"""Retention and expiry. A reload starts a pass of each at once."""

from harness import Reply, wait_until

BRIEF = "1 ms"


def events(db):
    return sorted(db.column("SELECT id FROM webhooks.events"))


def wait_for_a_purge(db):
    """Returns once a pass has removed an event that is newer than all others."""
    db.publish(id="marker", tenant="nobody")
    db.wait("SELECT NOT EXISTS (TABLE webhooks.outbox)")

    def purged():
        db.cluster.reload()
        return "marker" not in events(db)
    wait_until(purged)


def test_history_goes_and_what_is_owed_stays(db, make_receiver):
    receiver = make_receiver(500, lambda request: int(request.path[1:]))
    db.subscribe(f"{receiver.origin}/200", event_types=["done", "mixed"], retry_base="1 ms")
    db.subscribe(f"{receiver.origin}/409", event_types=["mixed"])
    db.publish("done", id="done")
    db.wait_deliveries("succeeded")
    db.publish("mixed", id="mixed")
    db.publish_many(3000, "unmatched")
    db.wait_drained()
    db.execute("SELECT webhooks.set_control('fanout', false)")
    db.publish("done", id="unfanned")
    db.wait("SELECT EXISTS (SELECT FROM webhooks.events WHERE id = 'unfanned')")

    db.cluster.set({"webhooks.delivery_retention": BRIEF})
    wait_until(lambda: events(db) == ["mixed", "unfanned"])
    assert db.rows("SELECT event_id, status FROM webhooks.attempts") == [("mixed", 409)]
    assert db.rows("SELECT event_id, state FROM webhooks.deliveries") == [("mixed", "dead")]
    assert db.value("SELECT lost FROM webhooks.reconcile('-infinity')") == 0

    db.cluster.set({"webhooks.delivery_retention": None})
    db.execute("SELECT webhooks.set_control('fanout', true)")
    db.publish("done", id="done")  # its id is free again
    assert [d.event_id for d in db.wait_deliveries("succeeded", 2)] == ["unfanned", "done"]


def test_a_resolved_dead_letter_has_its_own_retention(db, make_receiver):
    db.subscribe(make_receiver(409).url)
    for name in ("resolved", "unresolved"):
        db.publish(id=name)
    db.wait_deliveries("dead", 2)
    db.execute("SELECT webhooks.discard(event_id => 'resolved')")
    db.cluster.set({"webhooks.delivery_retention": BRIEF})
    wait_for_a_purge(db)
    assert db.column("SELECT event_id FROM webhooks.attempts ORDER BY 1") == events(db) == ["resolved", "unresolved"]

    db.cluster.set({"webhooks.dead_letter_retention": BRIEF})
    wait_until(lambda: events(db) == ["unresolved"])
    assert db.value("SELECT count(*) FROM webhooks._history") == 1


def test_dead_letter_max_age_discards_only_old_dead_letters(db, make_receiver):
    db.subscribe(make_receiver(409).url)
    db.subscribe(make_receiver().url, paused=True)
    db.publish_many(1200)
    db.wait_deliveries("dead", 1200)
    # Age counts from the death, not from the event.
    db.execute("UPDATE webhooks._queue SET due = now() + interval '1 hour' "
               "WHERE event_at = (SELECT min(created_at) FROM webhooks.dead_letters)")
    db.cluster.set({"webhooks.dead_letter_max_age": BRIEF})
    db.wait_deliveries("discarded", 1199)
    assert db.row("SELECT pending, dead FROM webhooks.queue_health") == (1200, 1)


def test_audit_records_statistics_and_keys_go_at_their_own_ages(db, receiver):
    subscription = db.subscribe(receiver.url)
    current = db.value("SELECT key_id FROM webhooks.rotate(%s, '1 ms')", subscription.id)
    other = db.subscribe(receiver.url)
    db.execute("SELECT webhooks.rotate(%s)", other.id)
    db.execute("""INSERT INTO webhooks._audit (at, role, session_role, action)
                  SELECT webhooks._stamp() - days * interval '1 day', 'r', 'r', days
                  FROM unnest('{179,181}'::int[]) days, generate_series(1, 1500)""")
    db.execute("""INSERT INTO webhooks._stat
                  SELECT 'hour', now() - months * interval '1 month', months, 'events', 1
                  FROM unnest('{12,14}'::int[]) months""")
    db.cluster.reload()
    db.wait("SELECT NOT EXISTS (SELECT FROM webhooks.audit_log WHERE action = '181')")
    assert db.value("SELECT count(*) FROM webhooks.audit_log WHERE action = '179'") == 1500
    assert db.column("SELECT tenant FROM webhooks.stats") == ["12"]
    assert db.column("SELECT key_id FROM webhooks._key WHERE subscription_id = %s", subscription.id) == [current]
    assert db.value("SELECT count(*) FROM webhooks._key WHERE subscription_id = %s", other.id) == 2

    db.cluster.set({"webhooks.audit_retention": "1 day", "webhooks.stats_retention": "1 day"})
    db.wait("SELECT NOT EXISTS (SELECT FROM webhooks.audit_log WHERE action = '179')")
    assert db.rows("TABLE webhooks.stats") == []
    assert db.value("SELECT count(*) FROM webhooks.audit_log WHERE action = 'rotate'") == 2


def test_held_work_expires_and_an_idle_subscription_collects_no_more(db, make_receiver):
    receiver = make_receiver(lambda request: 500 if request.path == "/failing" else 200)
    paused = db.subscribe(receiver.url, paused=True)
    db.subscribe(f"{receiver.origin}/failing", event_types=["old"], retry_base="1 hour")
    db.publish("old", id="old")
    db.wait("SELECT held = 2 FROM webhooks.queue_health")
    db.cluster.set({"webhooks.delivery_retention": BRIEF})
    assert [delivery.last_error for delivery in db.wait_deliveries("dead", 2)] == ["expired"] * 2
    assert db.value("SELECT sum(expired) FROM webhooks.stats") == 2
    db.publish(id="uncollected")
    db.wait("SELECT sum(unmatched) = 1 FROM webhooks.stats")

    db.cluster.set({"webhooks.delivery_retention": None})
    db.execute("SELECT webhooks.resume(%s), webhooks.replay(subscription_id => %s)", paused.id, paused.id)
    db.publish(id="new")
    assert [delivery.event_id for delivery in db.wait_deliveries("succeeded", 2)] == ["old", "new"]
    assert [request.path for request in receiver.requests] == ["/failing", "/hook", "/hook"]


def test_a_replay_restarts_the_wait(db, receiver):
    db.subscribe(receiver.url, paused=True)
    db.publish(id="replayed")
    db.publish(id="dead")
    db.wait_deliveries("pending", 2)
    db.cluster.set({"webhooks.delivery_retention": BRIEF})
    db.wait_deliveries("dead", 2)
    # At this rate the second is due in 1,000 seconds.
    db.execute("SELECT webhooks.replay(tenant => 'default', rate => 0.001)")
    wait_until(lambda: db.cluster.reload() or db.value("SELECT dead FROM webhooks.queue_health"))
    wait_for_a_purge(db)
    assert db.row("SELECT pending, dead FROM webhooks.queue_health") == (1, 1)


def test_a_success_counts_though_the_delivery_expired_in_flight(db, make_receiver):
    receiver = make_receiver(Reply(hang=True))
    db.subscribe(receiver.url)
    db.publish()
    receiver.wait()
    db.cluster.set({"webhooks.delivery_retention": BRIEF})
    db.wait_deliveries("dead")
    db.cluster.set({"webhooks.delivery_retention": None})
    receiver.release()
    db.wait_deliveries("succeeded")
    assert db.rows("TABLE webhooks.dead_letters") == []


def test_an_uncommitted_replay_keeps_its_events_and_blocks_nothing(db, receiver):
    db.subscribe(receiver.url, event_types=["sent"])
    db.publish("sent", id="sent")
    db.publish("missed", id="missed")
    db.wait_drained()
    late = db.subscribe(receiver.url, event_types=["missed"])
    operator = db.connect()
    with operator.transaction():
        assert operator.value("SELECT webhooks.replay(event_id => 'sent', include => 'all')") == 1
        assert operator.value("SELECT webhooks.replay(subscription_id => %s, include => 'missing', "
                              "since => now() - interval '1 hour')", late.id) == 1
        db.cluster.set({"webhooks.delivery_retention": BRIEF})
        wait_for_a_purge(db)
        db.cluster.set({"webhooks.delivery_retention": None})
    assert sorted((d.event_id, d.attempts) for d in db.wait_deliveries("succeeded", 2)) == [("missed", 1), ("sent", 2)]
    assert db.value("SELECT count(*) FROM webhooks.attempts") == 3


def test_delivery_goes_on_while_clean_up_fails(db, receiver):
    db.subscribe(receiver.url)
    db.execute("""CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no room'; END $$;
                  CREATE TRIGGER refuse BEFORE DELETE ON webhooks._event EXECUTE FUNCTION refuse();
                  ALTER TABLE webhooks._event ENABLE ALWAYS TRIGGER refuse""")
    db.publish()
    db.wait_drained()
    db.cluster.set({"webhooks.delivery_retention": "500 ms"})
    db.wait("SELECT detail LIKE '%no room%' FROM webhooks.readiness() WHERE name = 'cleanup' AND NOT ok")
    db.publish()
    receiver.wait(2)

    db.execute("DROP TRIGGER refuse ON webhooks._event")
    db.wait("SELECT bool_and(ok) AND NOT EXISTS (TABLE webhooks.events) FROM webhooks.readiness()")
    assert db.cluster.log().count("purging history failed") == 1


def test_a_server_that_is_not_enabled_purges_nothing(db, receiver):
    db.subscribe(receiver.url, paused=True)
    db.publish()
    db.publish(tenant="nobody")
    db.wait("SELECT count(*) = 2 FROM webhooks.events")
    db.cluster.set({"webhooks.enabled": False, "webhooks.delivery_retention": BRIEF})
    db.wait("SELECT problem LIKE '%is off' FROM webhooks.workers")
    db.wait_turn()
    assert len(events(db)) == 2 and not db.rows("TABLE webhooks.dead_letters")
    db.cluster.set({"webhooks.enabled": None})
    db.wait("SELECT count(*) = 1 FROM webhooks.events")
    db.wait_deliveries("dead")
