"""Whatever becomes of a sender, the server stays up and only the host at fault pays."""

import os
import signal

import psutil
import pytest

from harness import Reply, wait_until


@pytest.mark.parametrize("name", ["SIGKILL", "SIGABRT"])
def test_what_a_dead_sender_had_in_flight_goes_again_for_free(db, make_receiver, name):
    receiver = make_receiver(Reply(hang=True))
    db.subscribe(receiver.url, max_attempts=1)
    db.publish_many(20)
    receiver.wait()
    worker = db.worker_pid()
    os.kill(db.sender_pid(), signal.Signals[name])
    receiver.release()
    deliveries = db.wait_deliveries("succeeded", 20)
    assert {(r.headers["Webhook-Id"], 1) for r in receiver.requests} == {(d.id, d.attempts) for d in deliveries}
    assert db.row("SELECT pid, sender_restarts FROM webhooks.workers") == (worker, 1)


def test_a_stopped_sender_is_replaced_and_blocks_nothing(db, receiver):
    db.subscribe(receiver.url, max_attempts=1, timeout="1 s")
    stopped = db.sender_pid()
    os.kill(stopped, signal.SIGSTOP)
    db.publish(payload={"more than the socket holds": "x" * 4_000_000})
    db.publish_many(10)
    db.wait_deliveries("pending", 11)
    assert {delivery.attempts for delivery in db.wait_deliveries("succeeded", 11, timeout=40)} == {1}
    assert not psutil.pid_exists(stopped)


def test_a_stopped_sender_does_not_hold_up_its_workers_exit(db):
    stopped = db.sender_pid()
    os.kill(stopped, signal.SIGSTOP)
    assert db.value("SELECT pg_terminate_backend(%s, 10000)", db.worker_pid())
    wait_until(lambda: not psutil.pid_exists(stopped))


def test_a_host_that_keeps_crashing_senders_costs_a_bystander_nothing(db, make_receiver):
    worker = psutil.Process(db.worker_pid())

    def crash_the_caller(_):
        for sender in worker.children():
            if any(link.raddr and link.raddr.port == culprit.port for link in sender.connections()):
                sender.send_signal(signal.SIGABRT)
        return Reply(hang=True)

    culprit, bystander = make_receiver(crash_the_caller), make_receiver(Reply(delay=0.02))
    db.subscribe(culprit.url, event_types=["poison"], max_attempts=3, retry_base="10 ms")
    db.subscribe(bystander.url, event_types=["plain"], max_attempts=1)
    db.publish_many(200, "plain")
    bystander.wait()
    db.publish("poison")

    assert {delivery.attempts for delivery in db.wait_deliveries("succeeded", 200)} == {1}
    [dead] = db.wait_deliveries("dead")
    assert (dead.event_type, dead.attempts, dead.last_error) == ("poison", 3, "sender_crash")
    assert db.worker_pid() == worker.pid

    culprit.answer(200)
    db.execute("SELECT webhooks.replay(%s)", dead.id)
    db.wait_deliveries("succeeded", 201)
