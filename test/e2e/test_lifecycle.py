"""Changes to a subscription and to the server's settings, as its receiver sees them."""

from harness import Reply, stays


def test_a_paused_subscription_collects_and_then_catches_up(db, make_receiver):
    paused, active = make_receiver(), make_receiver()
    subscription = db.subscribe(paused.url)
    db.subscribe(active.url)
    db.execute("SELECT webhooks.pause(%s, 'maintenance')", subscription.id)
    db.publish_many(5)
    db.wait_deliveries("succeeded", 5)
    health = db.row("SELECT * FROM webhooks.queue_health")
    assert (paused.requests, health.held, health.oldest_age.total_seconds()) == ([], 5, 0)

    db.execute("SELECT webhooks.resume(%s)", subscription.id)
    db.wait_drained()
    assert sorted(paused.event_ids()) == sorted(active.event_ids())


def test_work_that_was_read_ahead_obeys_a_pause(db, make_receiver):
    receiver = make_receiver(Reply(hang=True))
    subscription = db.subscribe(receiver.url, max_concurrency=1)
    db.publish_many(20)
    receiver.wait()
    db.execute("SELECT webhooks.pause(%s)", subscription.id)
    receiver.release()
    db.wait_deliveries("succeeded")
    assert stays(lambda: len(receiver.requests) == 1)


def test_work_that_was_read_ahead_is_signed_with_the_new_secret(db, make_receiver, verifiers):
    receiver = make_receiver(Reply(hang=True))
    old = db.subscribe(receiver.url, max_concurrency=1)
    db.publish_many(5)
    receiver.wait()
    new = db.row("SELECT * FROM webhooks.rotate(%s, overlap => '0')", old.id)
    receiver.release()
    for request in receiver.wait(5)[1:]:
        assert verifiers.accepts(request, new.secret) and not verifiers.accepts(request, old.secret)


def test_unsubscribe_discards_what_is_owed_and_keeps_history(db, make_receiver):
    receiver = make_receiver(200, 409, 503)
    subscription = db.subscribe(receiver.url, retry_base="1 hour")
    for count, event_id in enumerate(["sent", "dead", "waiting"], 1):
        db.publish(id=event_id)
        db.wait("SELECT count(*) = %s FROM webhooks.attempts", count)

    db.execute("SELECT webhooks.unsubscribe(%s)", subscription.id)
    db.publish(id="later")
    db.wait_drained()
    assert dict(db.rows("SELECT event_id, state FROM webhooks.deliveries")) == {
        "sent": "succeeded", "dead": "discarded", "waiting": "discarded"}
    assert db.value("SELECT count(*) FROM webhooks.attempts") == len(receiver.requests) == 3
    assert db.rows("TABLE webhooks.keys") == db.rows("TABLE webhooks.subscriptions") == []


def test_an_answer_that_arrives_after_unsubscribe_revives_nothing(db, make_receiver):
    receiver = make_receiver(Reply(503, hang=True))
    subscription = db.subscribe(receiver.url, retry_base="1 ms")
    db.publish()
    receiver.wait()
    db.execute("SELECT webhooks.unsubscribe(%s)", subscription.id)
    receiver.release()
    db.wait("SELECT count(*) = 1 FROM webhooks.attempts")
    assert db.column("SELECT state FROM webhooks.deliveries") == ["discarded"]
    assert stays(lambda: len(receiver.requests) == 1)


def test_an_update_applies_to_waiting_deliveries_and_later_events(db, make_receiver):
    old, new = make_receiver(), make_receiver()
    subscription = db.subscribe(old.url, event_types=["a"], paused=True)
    db.publish("a", '"waiting"')
    db.wait_deliveries("pending")

    db.update(subscription.id, url=new.url, envelope=False, event_types=["b"])
    db.execute("SELECT webhooks.resume(%s)", subscription.id)
    db.publish("a", '"unwanted"')
    db.publish("b", '"wanted"')
    db.wait_drained()
    assert (old.requests, sorted(request.json for request in new.requests)) == ([], ["waiting", "wanted"])


def test_an_answer_from_the_old_url_does_not_disable_the_new(db, make_receiver):
    old, new = make_receiver(Reply(410, hang=True)), make_receiver()
    subscription = db.subscribe(old.url, retry_base="10 ms")
    db.publish()
    old.wait()
    db.update(subscription.id, url=new.url)
    old.release()
    db.wait("SELECT count(*) > 0 FROM webhooks.attempts WHERE status = 410")
    assert db.value("SELECT state FROM webhooks.subscriptions") == "active"
    later = db.publish()
    db.wait_drained()
    assert later in new.event_ids()


def test_a_server_that_is_not_enabled_holds_events_and_loses_none(db, receiver):
    db.subscribe(receiver.url)
    db.worker_pid()
    db.cluster.set({"webhooks.enabled": False})
    db.wait("SELECT problem LIKE '%is off' FROM webhooks.workers")
    db.publish_many(3)
    db.wait_turn()
    assert (db.value("SELECT count(*) FROM webhooks.outbox"), receiver.requests) == (3, [])
    db.cluster.set({"webhooks.enabled": True})
    assert len(db.wait_deliveries("succeeded", 3)) == len(receiver.requests) == 3
