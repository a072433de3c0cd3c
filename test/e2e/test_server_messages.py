"""Messages, attempts, paging and replay through the HTTP API."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Reply, wait_until

MESSAGE = {"eventType": "a", "payload": {}}


@pytest.fixture
def api(server):
    server.api.post("app", {"name": "Acme", "uid": "acme"})
    return server.api


def ids(items):
    return [item["id"] for item in items]


def set_relay(db, enabled):
    db.execute("SELECT webhooks.set_control('relay', %s)", enabled)
    db.wait("SELECT NOT EXISTS (TABLE webhooks._change)")


@pytest.mark.parametrize("size", [0, 100_000], ids=["batched", "alone"])
def test_a_receiver_gets_the_bytes_under_the_messages_id(api, receiver, verifiers, size):
    secret = "whsec_" + "B" * 32
    api.post("app/acme/endpoint", {"url": receiver.url, "secret": secret})
    payload = ('{"z":  1.10, "n": 123456789012345678901, "z": "\\u0000\\ud800é}\\"", "payload": {"p": "%s"}}'
               % ("x" * size)).encode()
    status, answer = api.send("POST", "app/acme/msg", b'{"payload" :\n%s , "eventType": "a"}' % payload)
    assert status == 202 and payload in answer
    [request], [message] = receiver.wait(), api.all("app/acme/msg")
    assert request.body == payload and payload in api.send("GET", f"app/acme/msg/{message['id']}")[1]
    assert request.headers["svix-id"] == request.headers["webhook-id"] == message["id"]
    assert request.headers["svix-signature"] == request.headers["webhook-signature"]
    assert verifiers.accepts(request, secret, "svix") and verifiers.accepts(request, secret)


@pytest.mark.parametrize("own_id", ["order-1", "evt_" + "z" * 24], ids=["plain", "shaped like a generated one"])
def test_an_event_id_is_used_once_in_an_application(api, db, own_id):
    set_relay(db, False)
    db.publish(tenant="acme", id="from_sql")
    made = {}
    for app in ("acme", "other"):
        body = {**MESSAGE, "eventId": own_id, "application": {"name": app, "uid": app}}
        made[app] = api.post(f"app/{app}/msg", body)
    # A receiver that serves both applications must not take the second for a repeat.
    assert made["acme"]["id"] != made["other"]["id"] and made["acme"]["eventId"] == own_id

    for _ in ("in the outbox", "relayed"):
        for name in (own_id, made["acme"]["id"]):
            assert api.get(f"app/acme/msg/{name}") == made["acme"]
        api.get(f"app/acme/msg/{made['other']['id']}", status=404)
        assert api.get("app/acme/msg/from_sql")["eventId"] == "from_sql"
        for event_id in (own_id, "from_sql"):
            api.post("app/acme/msg", {**MESSAGE, "eventId": event_id}, status=409)
        set_relay(db, True)
        db.wait_drained()


def test_concurrent_repeats_across_servers_happen_once(api, make_server, db, receiver):
    second = make_server(db).client()
    second.token = api.token

    def repeat(path, body, **options):
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda client: client.send("POST", path, body, **options), [api, second] * 4))

    key = {"idempotency-key": "k"}
    for path, body in [("app/acme/msg", {"eventType": "a", "payload": {"private": 1}}), ("app", {"name": "Other"}),
                       ("app/acme/endpoint", {"url": receiver.url}), ("auth/app-portal-access/acme", {})]:
        [(status, _)] = set(repeat(path, body, headers=key))
        assert status < 300
    assert [len(api.all(path)) for path in ("app/acme/msg", "app", "app/acme/endpoint")] == [1, 2, 1]
    kept = str(db.column("SELECT encode(response, 'escape') FROM webhooks._claim"))
    assert "private" not in kept and "whtk_" not in kept

    assert sorted(status for status, _ in repeat("app/acme/msg", {**MESSAGE, "eventId": "e"})) == [202] + [409] * 7
    answers = repeat("app", {"name": "a", "uid": "u"}, get_if_exists=1)
    assert sorted(status for status, _ in answers) == [200] * 7 + [201]

    # A refused request does not use its key up, and an old key is forgotten.
    api.post("app/acme/msg", {}, status=422, headers={"idempotency-key": "again"})
    api.post("app/acme/msg", MESSAGE, headers={"idempotency-key": "again"})
    db.execute("UPDATE webhooks._claim SET expires_at = now()")
    db.cluster.reload()
    db.wait("SELECT NOT EXISTS (TABLE webhooks._claim)")


def test_a_bad_message_does_not_spoil_those_beside_it(api, db):
    def send(n):
        body = {"eventType": "a" if n % 7 else "not valid", "payload": {"n": n}}
        return api.call("POST", "app/acme/msg", body, 202 if n % 7 else 422)

    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(send, range(70)))
    stored = {message["id"]: message["payload"]["n"] for message in api.all("app/acme/msg")}
    assert stored == {answer["id"]: n for n, answer in enumerate(answers) if n % 7}


def test_paging_while_messages_leave_the_outbox(api, db):
    made = [api.post("app/acme/msg", MESSAGE) for _ in range(3)]
    db.wait_drained()
    set_relay(db, False)
    made += [api.post("app/acme/msg", MESSAGE) for _ in range(5)]
    pages = [api.get("app/acme/msg", limit=3)]
    set_relay(db, True)
    db.wait_drained()
    pages += api.pages("app/acme/msg", limit=3, iterator=pages[0]["iterator"])
    assert [message for page in pages for message in page["data"]] == made[::-1]

    for earlier, later in zip(pages, pages[1:]):
        assert api.get("app/acme/msg", limit=3, iterator=later["prevIterator"])["data"][-2:] == earlier["data"][-2:]
    assert api.get("app/acme/msg", iterator=pages[0]["prevIterator"])["data"] == []
    newest = api.post("app/acme/msg", MESSAGE)
    assert api.get("app/acme/msg", iterator=pages[0]["prevIterator"])["data"] == [newest]


@pytest.mark.parametrize("backward", [False, True], ids=["to older", "to newer"])
def test_paging_after_the_relay_has_passed_the_iterator(api, db, backward):
    set_relay(db, False)
    db.publish_many(5300, tenant="acme")
    newest_first = db.column("SELECT id FROM webhooks.outbox ORDER BY created_at DESC")
    pages = list(api.pages("app/acme/msg", limit=250))
    assert [id for page in pages for id in ids(page["data"])] == newest_first
    set_relay(db, True)
    db.wait_drained()

    # What the iterator has passed is more than one request searches, so the first page is empty.
    link, start = ("prevIterator", pages[1]) if backward else ("iterator", pages[-2])
    rest = [api.get("app/acme/msg", iterator=start[link], limit=20)]
    while not rest[-1]["done"]:
        rest.append(api.get("app/acme/msg", iterator=rest[-1][link], limit=20))
    listed = [id for page in (rest[::-1] if backward else rest) for id in ids(page["data"])]
    assert rest[0]["data"] == [] and listed == (newest_first[:250] if backward else newest_first[5250:])


def test_ids_in_a_path_may_have_spaces_at_their_ends(api, db, history):
    [attempt] = api.get("app/acme/attempt/endpoint/good", limit=1)["data"]
    for path in ("app/{acme}", "app/{acme}/endpoint/{good}", "app/acme/msg/{msgId}/attempt/{id}",
                 "app/acme/portal/delivery/{deliveryId}"):
        names = {**attempt, "acme": "acme", "good": "good"}
        assert api.get(path.format(**{key: f"%20{name}%0A" for key, name in names.items()})) == api.get(
            path.format(**names))
    api.post("app/acme%20/msg", {**MESSAGE, "payload": {"n": 0}}, status=202)
    db.publish(tenant="acme ")
    assert api.get("app/acme%20")["tenant"] == "acme "


def test_a_list_sorts_no_payloads(make_server, db):
    for relay in (True, False):
        set_relay(db, relay)
        for _ in range(3):
            db.publish(tenant="acme", payload={"text": "x" * 2_000_000})
        db.wait("SELECT count(*) = 3 FROM webhooks.events")
    db.execute(f"ALTER DATABASE {db.name} SET temp_file_limit = 0")
    assert len(make_server(db).api.get("app/acme/msg", with_content="false")["data"]) == 6


def test_a_page_of_large_payloads_ends_early(api, db):
    for _ in range(3):
        db.publish(tenant="acme", payload={"text": "x" * 600_000})
    assert [len(page["data"]) for page in api.pages("app/acme/msg")] == [2, 1]
    assert [message["payload"] for message in api.get("app/acme/msg", with_content="false")["data"]] == [{}] * 3


@pytest.fixture
def history(api, db, make_receiver):
    """Six messages, of which the endpoint `bad` refuses the odd ones twice and `good` gets the even ones."""
    db.cluster.set({"webhooks.response_excerpt_size": 100})
    receiver = make_receiver(lambda request: Reply(503, body=b"busy") if request.json["n"] % 2 else 200)
    bad = api.post("app/acme/endpoint", {"url": receiver.url, "uid": "bad", "maxAttempts": 2})
    db.update(bad["id"], retry_base="1 ms")
    api.post("app/acme/endpoint", {"url": receiver.url, "uid": "good", "channels": ["c0"]})
    messages = []
    for n in range(6):
        messages.append(api.post("app/acme/msg", {"eventType": f"t{n % 3}", "channels": [f"c{n % 2}"],
                                                  "payload": {"n": n}}))
        db.wait_drained()
    return receiver, messages


def test_every_list_pages_in_both_directions(api, history):
    first, second = ids(history[1][:2])
    for path, count in [("msg", 6), ("endpoint", 2), ("endpoint/bad/msg", 6), ("attempt/endpoint/bad", 9),
                        (f"attempt/msg/{first}", 2), (f"attempt/msg/{second}", 2), (f"msg/{first}/endpoint", 2)]:
        path = f"app/acme/{path}"
        whole, pages = api.get(path)["data"], list(api.pages(path, limit=1))
        assert len(whole) == count and [page["data"][0] for page in pages] == whole, path
        back = api.get(path, iterator=pages[-1]["prevIterator"])
        assert back["data"] == whole[:-1] and back["done"], path
        assert api.get(path, iterator=pages[-1]["prevIterator"], limit=1)["done"] == (count == 2)


def test_filters_and_counts(api, history):
    messages = history[1]
    number = {message["id"]: message["payload"]["n"] for message in messages}

    def numbers(path, **query):
        return sorted({number[item.get("msgId", item["id"])] for item in api.all(f"app/acme/{path}", limit=2, **query)})

    for path in ("msg", "endpoint/bad/msg", "attempt/endpoint/bad"):
        assert numbers(path, event_types="t0, t1", channel="c0") == [0, 4], path
        assert numbers(path, **{"event_types[0]": "t2"}) == [2, 5], path
        assert numbers(path, before=messages[2]["timestamp"]) == [0, 1], path
    for path in ("msg", "endpoint/bad/msg"):
        assert numbers(path, after=messages[2]["timestamp"], before=messages[5]["timestamp"]) == [3, 4], path
    attempts = api.all("app/acme/attempt/endpoint/bad")
    assert api.all("app/acme/attempt/endpoint/bad", after=attempts[2]["timestamp"]) == attempts[:2]
    assert numbers("endpoint/bad/msg?status=2") == numbers("attempt/endpoint/bad", status_code_class=500) == [1, 3, 5]
    assert numbers("attempt/endpoint/bad?status=0") == [0, 2, 4]
    assert len(api.all(f"app/acme/attempt/msg/{messages[0]['id']}", endpoint_id="good")) == 1
    assert api.get("app/acme/endpoint/bad/stats") == {
        "success": 3, "fail": 3, "pending": 0, "sending": 0, "canceled": 0}
    assert api.get("app/acme/endpoint/bad/attempt-stats") == {"success": 3, "fail": 6, "canceled": 0}

    last = attempts[0]
    assert (last["response"], last["number"], last["cause"]["error"]) == ("busy", 2, "http_503")
    assert "503" in last["cause"]["meaning"] and last["cause"]["advice"]
    path = f"app/acme/msg/{last['msgId']}"
    api.delete(f"{path}/attempt/{last['id']}/content")
    assert api.get(f"{path}/attempt/{last['id']}") == {**last, "response": ""}
    api.delete(f"{path}/content")
    assert api.get(path)["payload"] == {"expired": True}
    api.post(f"{path}/endpoint/bad/resend", status=400)


def test_sending_again(api, db, history):
    receiver, messages = history
    receiver.answer(200)

    def resent(path, **body):
        count = len(receiver.requests)
        api.post(f"app/acme/{path}", {"since": messages[0]["timestamp"], **body}, status=202)
        db.wait_drained()
        return sorted(request.json["n"] for request in receiver.requests[count:])

    assert resent(f"msg/{messages[0]['id']}/endpoint/bad/resend") == [0]
    assert resent("endpoint/bad/bulk-replay", statusCodeClass=500, eventTypes=["t1"]) == [1]
    assert resent("endpoint/bad/recover") == [3, 5]
    assert resent("endpoint/bad/bulk-replay", channel="c0", until=messages[4]["timestamp"]) == [0, 2]
    api.post(f"app/acme/msg/{messages[1]['id']}/endpoint/good/resend", status=409)
    api.patch("app/acme/endpoint/good", {"channels": None})
    assert resent(f"msg/{messages[1]['id']}/endpoint/good/resend") == [1]
    assert resent("endpoint/good/replay-missing") == [3, 5]
    assert {request.headers["svix-id"] for request in receiver.requests} == set(ids(messages))


def test_resend_and_recover_end_a_wait(api, db, make_receiver):
    receiver = make_receiver(500)
    db.update(api.post("app/acme/endpoint", {"url": receiver.url, "uid": "e"})["id"], retry_base="1 hour")
    message = api.post("app/acme/msg", MESSAGE)
    for count, path in enumerate([f"msg/{message['id']}/endpoint/e/resend", "endpoint/e/recover"], 1):
        wait_until(lambda: len(api.all("app/acme/attempt/endpoint/e")) == count)
        [waiting] = api.all("app/acme/endpoint/e/msg?status=3")
        assert waiting["nextAttempt"] > message["timestamp"]
        api.post(f"app/acme/{path}", {"since": message["timestamp"]})
        receiver.wait(count + 1)


def test_a_message_that_a_trigger_drops_is_not_accepted(db, api):
    db.execute("""CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
                  CREATE TRIGGER skip BEFORE INSERT ON webhooks.outbox FOR EACH ROW WHEN (NEW.type = 'skipped')
                  EXECUTE FUNCTION skip()""")
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda type: api.send("POST", "app/acme/msg", {**MESSAGE, "eventType": type})[0],
                                 ["a", "skipped"] * 16))
    assert statuses == [202, 500] * 16
