"""Receivers that answer oddly, slowly or not at all."""

import itertools
import json
import time

import pytest

from harness import Reply
from sending import Endpoint, outcome

OK = b"HTTP/1.1 200 OK\r\n"
END = b"Content-Length: 0\r\n\r\n"


def dripped(chunks):
    for chunk in chunks:
        time.sleep(0.02)
        yield chunk


def test_the_status_counts_once_the_headers_end_whatever_follows(db, make_receiver):
    chunked = OK + b"Transfer-Encoding: chunked\r\n\r\n"
    replies = {
        "endless body": Reply(raw=itertools.chain([OK + b"\r\n"], itertools.repeat(b"x" * 65536))),
        "endless dripped body": Reply(raw=dripped(itertools.chain([chunked], itertools.repeat(b"1\r\nx\r\n")))),
        "endless trailers": Reply(raw=itertools.chain([chunked + b"0\r\n"], itertools.repeat(b"A: b\r\n" * 99))),
        "binary body": Reply(body=bytes(range(256)) * 9),
        "false encoding": Reply(headers={"Content-Encoding": "gzip"}, body=b"plain"),
        "body cut short": Reply(raw=OK + b"Content-Length: 9\r\n\r\nabc", close=True),
        "body never sent": Reply(raw=OK + b"Content-Length: 9\r\n\r\n"),
        "broken chunks": Reply(raw=chunked + b"zz\r\n"),
        "header without a value": Reply(raw=OK + b"X-Empty:\r\nRetry-After:\r\n" + END),
        "bare line feeds": Reply(raw=b"HTTP/1.0 200\nContent-Length: 0\n\n"),
        "interim answers": Reply(raw=b"HTTP/1.1 100 Go on\r\n\r\nHTTP/1.1 103 Hints\r\nA: b\r\n\r\n" + OK + END),
    }
    endpoints = {name: Endpoint(db, make_receiver(reply).url, timeout="60 s").publish()
                 for name, reply in replies.items()}
    assert {name: outcome(e.attempt()) for name, e in endpoints.items()} == dict.fromkeys(replies, 200)


def test_what_is_not_a_whole_http_answer_is_a_failure(db, make_receiver):
    replies = {
        "nothing": Reply(raw=b"", close=True),
        "another protocol": Reply(raw=b"220 mail.example ESMTP\r\n", close=True),
        "headers cut short": Reply(raw=OK + b"A: b\r\n", close=True),
        "only an interim answer": Reply(raw=b"HTTP/1.1 100 Go on\r\n\r\n", close=True),
        "an upgrade": Reply(raw=b"HTTP/1.1 101 Switching\r\n\r\n"),
        "status out of range": Reply(raw=b"HTTP/1.1 099 Low\r\n" + END, close=True),
        "endless headers": Reply(raw=itertools.chain([OK], itertools.repeat(b"A: b\r\n" * 999))),
        "one endless header": Reply(raw=itertools.chain([OK + b"A: "], itertools.repeat(b"b" * 9999))),
        "endless interim answers": Reply(raw=itertools.repeat(b"HTTP/1.1 100 Go on\r\n\r\n" * 99)),
    }
    endpoints = {name: Endpoint(db, make_receiver(reply).url, timeout="60 s").publish()
                 for name, reply in replies.items()}
    assert {name: outcome(e.attempt()) for name, e in endpoints.items()} == dict.fromkeys(replies, "protocol")


def test_dripped_headers_time_out_at_the_deadline(db, make_receiver):
    receiver = make_receiver(Reply(raw=dripped(itertools.chain([OK + b"A: "], itertools.repeat(b"b")))))
    attempt = Endpoint(db, receiver.url, timeout="1 s").send()
    assert outcome(attempt) == "timeout" and 0.99 < attempt.duration.total_seconds() < 3


def test_bodies_of_every_size_arrive_whole_without_expect(db, receiver):
    endpoint = Endpoint(db, receiver.url, envelope=False)
    payloads = [json.dumps(str(size).ljust(size, "x"))
                for size in (1, 16_384, 65_536, 130_000, 131_072, 2 << 20, 9)]
    assert [outcome(endpoint.send(payload)) for payload in payloads] == [200] * len(payloads)
    assert [request.body.decode() for request in receiver.requests] == payloads
    assert not any("Expect" in request.headers for request in receiver.requests)
    assert receiver.connections == 1


def test_a_request_inherits_nothing_from_the_one_before(db, make_receiver):
    receiver = make_receiver(Reply(headers={"Set-Cookie": "a=b"}))
    first, second = Endpoint(db, receiver.url), Endpoint(db, receiver.url)
    db.execute("SELECT webhooks.set_headers(%s, %s)", first.id, {"Authorization": "Bearer a"})
    first.send(), second.send()
    assert [(request.headers["Authorization"], request.headers["Cookie"])
            for request in receiver.requests] == [("Bearer a", None), (None, None)]


@pytest.mark.parametrize("retry_after", ["100.0", "99.2", "Sat, 01 Jan 2000 00:01:40 GMT"])
def test_retry_after_is_read_by_the_receivers_own_clock(db, make_receiver, retry_after):
    reply = Reply(503, {"Retry-After": retry_after, "Date": "Sat, 01 Jan 2000 00:00:00 GMT"})
    attempt = Endpoint(db, make_receiver(reply).url, max_attempts=2).send()
    due = db.value("SELECT next_attempt_at FROM webhooks.deliveries")
    assert 100 <= (due - attempt.started_at).total_seconds() < 110
