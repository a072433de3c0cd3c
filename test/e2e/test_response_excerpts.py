"""The start of a failed response's body, which is kept only where the administrator asks for it."""

import itertools

import pytest

from harness import Reply
from sending import Endpoint

SETTING = "webhooks.response_excerpt_size"


def test_no_body_is_kept_by_default(db, make_receiver):
    assert Endpoint(db, make_receiver(Reply(500, body=b"private")).url).send().response is None
    assert "16384" in db.error(f"ALTER SYSTEM SET {SETTING} = '17kB'").message_primary


def test_only_the_start_of_a_failure_is_kept(cluster, make_receiver):
    cluster.set({SETTING: 10})
    db = cluster.create_database()
    replies = [Reply(500, body=b"0123456789abc"), Reply(200, body=b"fine"), Reply(503),
               Reply(409, body="123456789€".encode()), Reply(302, body=b"a\0\xff\n"),
               Reply(raw=b"HTTP/1.1 500 X\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n")]
    endpoint = Endpoint(db, make_receiver(*replies).url)
    assert [endpoint.send().response for _ in replies] == [
        "0123456789", None, None, "123456789", "a\ufffd\ufffd\n", "abc"]


def test_the_largest_excerpt_of_an_endless_body(cluster, make_receiver):
    cluster.set({SETTING: "16kB"})
    endless = itertools.chain([b"HTTP/1.1 500 X\r\n\r\n"], itertools.repeat(b"x" * 5000))
    assert Endpoint(cluster.create_database(), make_receiver(Reply(raw=endless)).url).send().response == "x" * 16384


@pytest.mark.parametrize("encoding, stored", [
    ("LATIN1", "é ? ? ?."), ("EUC_JP", "é ? 語 ?."), ("SQL_ASCII", "é € 語 \ufffd.")])
def test_it_is_valid_text_in_any_encoding(cluster, make_receiver, encoding, stored):
    cluster.set({SETTING: 100})
    db = cluster.create_database(options=f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    db.execute("SET client_encoding = 'UTF8'")
    receiver = make_receiver(Reply(500, body="é € 語 ".encode() + b"\xff."))
    assert Endpoint(db, receiver.url).send().response == stored


def test_erase_removes_it_even_from_a_request_in_flight(cluster, make_receiver):
    cluster.set({SETTING: 100})
    db = cluster.create_database()
    receiver = make_receiver(Reply(500, body=b"kept"), Reply(500, body=b"Ada"), Reply(500, body=b"Ada", hang=True))
    endpoint = Endpoint(db, receiver.url)
    other, finished = endpoint.send(), endpoint.send()
    endpoint.publish()
    receiver.wait(3)
    for event_id in (finished.event_id, endpoint.event_id):
        db.execute("SELECT webhooks.erase('default', event_id => %s)", event_id)
    receiver.release()
    assert endpoint.attempt().status == 500
    assert dict(db.rows("SELECT event_id, response FROM webhooks.attempts")) == {
        other.event_id: "kept", finished.event_id: None, endpoint.event_id: None}
