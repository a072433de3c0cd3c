"""What changes when a receiver answers as fast as the processors allow."""

import pytest

from chaos.sink import Sink
from harness import Reply, wait_until

pytestmark = pytest.mark.alone

BATCH = 5000


@pytest.mark.parametrize("oauth", [False, True])
def test_a_second_sender_joins_and_nothing_is_sent_twice(db, cleanup, tmp_path, make_receiver, oauth):
    sink = cleanup.enter_context(Sink(seed=1, journal=tmp_path / "journal"))
    subscription = db.subscribe(sink.url("a.hooks.test", "a"), retry_base="1 ms")
    if oauth:
        issuer = make_receiver(Reply(body=b'{"access_token": "t", "expires_in": 1}'))
        db.execute("SELECT webhooks.set_oauth(%s, %s, 'client', 'secret')", subscription.id, issuer.url)

    def senders_after_a_batch():
        db.publish_many(BATCH)
        db.wait_drained()
        return db.value("SELECT cardinality(sender_pids) FROM webhooks.workers")

    wait_until(lambda: senders_after_a_batch() == 2, 60, "a second sender")
    assert senders_after_a_batch() == 2

    sink.ask()
    ended = [receipt.delivery_id for receipt in sink.receipts() if receipt.status != 503]
    assert sorted(ended) == sorted(db.column("SELECT id FROM webhooks.deliveries"))
