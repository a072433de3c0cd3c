"""Connections that are used again. A request that reached the receiver is an attempt; any other is not."""

import socket
import struct
from pathlib import Path

import pytest

from harness import Reply, wait_until
from sending import Endpoint, drop_arriving_packets, outcome

both_transports = pytest.mark.parametrize("tls", [True, False], ids=["https", "http"])


def only_connection(receiver):
    [connection] = receiver.open_connections
    return connection


@both_transports
def test_a_receiver_may_close_idle_connections(db, make_receiver, tls):
    receiver = make_receiver(tls=tls)
    endpoint = Endpoint(db, receiver.url)
    for _ in range(6):
        assert outcome(endpoint.send()) == 200
        receiver.drop_connections()
    assert len(receiver.requests) == 6


@both_transports
@pytest.mark.parametrize("status", [400, 408, 503])
def test_a_parting_error_on_an_idle_connection_is_not_an_answer(db, make_receiver, status, tls):
    said = []

    def answer_and_part():
        yield from Reply(200).chunks()
        wait_until(lambda: said)
        yield from Reply(status).chunks()
        said.append("goodbye")

    receiver = make_receiver(Reply(raw=answer_and_part()), 200, tls=tls)
    endpoint = Endpoint(db, receiver.url)
    assert outcome(endpoint.send()) == 200
    said.append("idle")
    wait_until(lambda: "goodbye" in said)
    assert (outcome(endpoint.send()), endpoint.state()) == (200, "active")
    assert [request.connection for request in receiver.requests] == [1, 2]


def unacknowledged_bytes(port):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return sum(int(row[4].split(":")[0], 16) for row in rows if row[2].endswith(f":{port:04X}"))


@both_transports
@pytest.mark.parametrize("parting", [None, 400, 408])
def test_a_close_that_crosses_the_request_costs_no_attempt(db, make_receiver, parting, tls):
    ready = []

    def answer_and_part():
        yield from Reply(200).chunks()
        wait_until(lambda: ready and unacknowledged_bytes(receiver.port))
        yield from Reply(parting).chunks() if parting else []

    receiver = make_receiver(Reply(raw=answer_and_part(), close=True), 200, tls=tls)
    endpoint = Endpoint(db, receiver.url)
    assert outcome(endpoint.send()) == 200
    drop_arriving_packets(only_connection(receiver))
    ready.append(True)
    assert (outcome(endpoint.send()), endpoint.state()) == (200, "active")
    assert [request.connection for request in receiver.requests] == [1, 2]


@both_transports
@pytest.mark.parametrize("reaction", [400, 408, "close", "reset"])
def test_a_request_that_arrived_is_recorded_and_not_repeated(db, make_receiver, reaction, tls):
    def react(_):
        if reaction == "reset":
            only_connection(receiver).setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return reaction if isinstance(reaction, int) else Reply(raw=b"", close=True)

    receiver = make_receiver(200, react, 200, tls=tls)
    endpoint = Endpoint(db, receiver.url)
    assert [outcome(endpoint.send()) for _ in range(2)] == [200, reaction if reaction in (400, 408) else "protocol"]
    assert [request.connection for request in receiver.requests] == [1, 1]


def test_a_request_that_arrived_is_not_repeated_on_another_idle_connection(db, make_receiver):
    receiver = make_receiver(Reply(hang=True), Reply(hang=True), Reply(raw=b"", close=True), 200)
    first, second = (Endpoint(db, receiver.url).publish() for _ in range(2))
    receiver.wait(2)
    receiver.release()
    assert [outcome(first.attempt()), outcome(second.attempt()), outcome(first.send())] == [200, 200, "protocol"]
    assert len(receiver.requests) == 3


def test_refused_requests_keep_to_the_rate_limit(db, make_receiver):
    receiver = make_receiver(400)
    db.update(db.subscribe(receiver.url, rate_limit=1).id, disable_on=[])
    for _ in range(3):
        db.publish("a.b", {})
    db.wait("SELECT count(*) = 3 FROM webhooks.attempts")
    first, second, third = (request.time for request in receiver.requests)
    assert min(second - first, third - second) >= 0.99
