"""The HTTP server under hard clients, and while the database or the server itself goes away."""

import http.client
import json
import os
import select
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import as_server_user, free_port, scratch_dir, wait_until, write_private
from harness.server import Client

MESSAGE = {"eventType": "a", "payload": {}, "application": {"name": "Acme", "uid": "acme"}}
WAITING = """SELECT count(*) = %s FROM pg_stat_activity
             WHERE application_name = 'webhooks_server' AND wait_event = 'relation' """


def head(client, *lines, start="POST /api/v1/app/acme/msg"):
    return "\r\n".join([f"{start} HTTP/1.1", f"Authorization: Bearer {client.token}", *lines, "", ""]).encode()


def response(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    return answer.status, answer.read()


@pytest.fixture
def send(cleanup):
    """Writes bytes on a new connection, and returns that."""
    def send(server, data):
        connection = cleanup.enter_context(server.connect())
        connection.sendall(data)
        return connection
    return send


def test_sizes_and_malformed_requests(server, db, send):
    api, body = server.api, json.dumps(MESSAGE).encode()
    chunked = head(api, "Transfer-Encoding: chunked")
    for status, data in [
            (202, chunked + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)),
            # These are refused before any of the body has been sent.
            (413, head(api, "Content-Length: 5242881")), (413, chunked + b"500001\r\n"),
            (413, head(server.client("acme"), "Content-Length: 262145")),
            (401, head(Client(server, "wrong"), "Content-Length: 100")),
            (431, head(api, "X-Long: " + "x" * 17000)), (431, chunked + b"1;" + b"x" * 40000),
            (400, b"\x16\x03\x01 not HTTP\r\n\r\n"), (400, head(api, start="GET /%zz")),
            (400, head(api, "Transfer-Encoding: gzip")), (400, head(api, "Content-Length: 1", "Content-Length: 2")),
            (400, head(api, "Content-Length: 1", "Transfer-Encoding: chunked")),
            (400, head(api, "Transfer-Encoding: chunked", "Content-Length: 1")),
            (422, head(api, start="GET /api/v1/app/%00")), (422, head(api, start="GET /api/v1/app/%ff"))]:
        answer = response(send(server, data))
        assert answer[0] == status and (status == 202 or json.loads(answer[1])["detail"]), data[:200]

    connection = send(server, head(api, f"Content-Length: {len(body)}", "Expect: 100-continue"))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(body)
    assert response(connection)[0] == 202
    connection.sendall(head(api, start="GET /api/v1/health") + head(api, "Connection: close", start="GET /nothing"))
    assert [part[:3] for part in connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]] == [b"204", b"404"]

    def nested(depth):
        return b'{"eventType": "a", "payload": {"a": %s}}' % (b"[" * (depth - 2) + b"]" * (depth - 2))

    assert [api.send("POST", "app/acme/msg?with_content=false", nested(depth))[0] for depth in (256, 257)] == [202, 400]
    for size, status in [(4 << 20, 202), ((4 << 20) + 1, 413), (6 << 20, 413)]:
        api.post("app/acme/msg", {**MESSAGE, "payload": {"a": "x" * (size - 9)}}, status=status)


def test_each_token_has_a_rate(make_server, db):
    server = make_server(db, "--tenant-rate", 1)
    hasty, other = server.client("acme"), server.client("acme")
    wait_until(lambda: hasty.send("GET", "app/acme")[0] == 429)
    other.get("app/acme")


def test_a_tenants_rate_bounds_what_it_can_store(make_server, db, receiver):
    client = make_server(db, "--tenant-rate", 1).client("acme")
    path = f"app/acme/portal/endpoint/{db.subscribe(receiver.url, tenant='acme').id}/test"
    body = {"eventType": "webhooks.test", "payload": {"a": "x" * 260_000}}
    assert [client.send("POST", path, body)[0] for _ in range(2)] == [202, 429]


def test_silent_clients_are_dropped_and_lock_nobody_out(make_server, db, send):
    server = make_server(db, "--max-connections", 4, "--client-timeout", 600)
    silent = [send(server, b"") for _ in range(8)]
    server.api.post("app/acme/msg", MESSAGE)
    assert silent[0].recv(1) == b""
    for _ in range(4):
        assert b"100" in send(server, head(server.api, "Content-Length: 9", "Expect: 100-continue")).recv(100)
    assert server.api.get("app", status=503)["code"] == "too_many_connections"

    server = make_server(db, "--client-timeout", 1, "--idle-timeout", 1)
    slow = [send(server, data) for data in (b"GET /", head(server.api, "Content-Length: 9") + b"{")]
    idle = send(server, head(server.api, start="GET /api/v1/app"))
    assert [response(connection)[0] for connection in (*slow, idle)] == [408, 408, 200] and idle.recv(1) == b""


def test_a_slow_chunked_upload_holds_up_no_other(make_server, db, send):
    server = make_server(db, "--max-body-size", 300_000, "--client-timeout", 600)
    body = json.dumps({**MESSAGE, "payload": {"text": "x" * 290_000}}).encode()

    def chunk(data):
        return b"%x\r\n%s\r\n" % (len(data), data)

    def start(size):
        connection = send(server, head(server.api, "Transfer-Encoding: chunked", "Expect: 100-continue"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.sendall(chunk(body[:size]))
        return connection

    def finish(connection, size):
        connection.sendall(chunk(body[size:]) + chunk(b""))
        return response(connection)[0]

    slow = start(40_000)
    assert server.api.send("POST", "app/acme/msg", body)[0] == finish(start(1), 1) == 202
    # Together these are over the token's allowance, and each still gets its turn.
    uploads = [slow, *(start(40_000) for _ in range(9))]
    with ThreadPoolExecutor(len(uploads)) as pool:
        assert set(pool.map(finish, uploads, [40_000] * len(uploads))) == {202}


def test_one_tenants_slow_queries_leave_the_pool_to_the_others(server, db, send):
    heavy, light, holder = server.client("heavy"), server.client("light"), db.connect()
    heavy.get("app/heavy")
    with holder.transaction():
        holder.execute("LOCK webhooks._event_type_detail")
        waiting = [send(server, head(heavy, start="GET /api/v1/event-type")) for _ in range(64)]
        db.wait(WAITING, 2)
        assert response(send(server, head(heavy, start="GET /api/v1/event-type")))[0] == 429
        light.get("app/light/endpoint")
        server.api.post("app/acme/msg", MESSAGE)
    assert {response(connection)[0] for connection in waiting} == {200}


def test_a_query_that_takes_too_long_is_cancelled(make_server, db):
    server, holder = make_server(db, "--query-timeout", 1), db.connect()
    with holder.transaction():
        holder.execute("LOCK webhooks._event_type_detail")
        assert "too long" in server.api.get("event-type", status=503)["detail"]
        db.wait(WAITING, 0)


def test_sigterm_finishes_requests_under_way(server, db, send):
    server.api.post("app/acme/msg", MESSAGE)
    body, holder = json.dumps(MESSAGE).encode(), db.connect()
    idle, uploading = send(server, b""), send(server, head(server.api, f"Content-Length: {len(body)}"))
    with holder.transaction():
        holder.execute("LOCK webhooks._event_type_detail")
        querying = send(server, head(server.api, start="GET /api/v1/event-type"))
        db.wait(WAITING, 1)
        server.process.send_signal(signal.SIGTERM)
        assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            server.connect()
    uploading.sendall(body)
    assert (response(querying)[0], response(uploading)[0], server.process.wait(30)) == (200, 202, 0)


def test_no_accepted_message_is_lost_in_a_crash_and_a_failover(make_server, make_cluster):
    primary = make_cluster()
    db = primary.create_database()
    standby = make_cluster({"wal_retrieve_retry_interval": "50 ms"}, standby_of=primary)
    hosts = f"host={standby.dir},{primary.dir} port={standby.port},{primary.port}"
    server = make_server(db, dsn=f"{hosts} dbname={db.name}")
    # libpq tries no further host while the standby does not know the server's role yet.
    wait_until(lambda: server.api.send("GET", "app")[0] == 200)
    server.api.post("app/acme/msg", MESSAGE)
    accepted, statuses, running = [], set(), True

    def publish():
        while running:
            status, body = server.api.send("POST", "app/acme/msg", MESSAGE)
            statuses.add(status)
            if status == 202:
                accepted.append(json.loads(body)["id"])

    def wait_for_more():
        count = len(accepted)
        wait_until(lambda: len(accepted) > count + 20)

    with ThreadPoolExecutor(3) as pool:
        publishers = [pool.submit(publish) for _ in range(3)]
        try:
            wait_for_more()
            primary.restart(mode="immediate")
            wait_for_more()
            db.wait("SELECT state = 'streaming' FROM pg_stat_replication", timeout=60)
            primary.stop()
            server.api.get("health", status=503)
            standby.promote()
            wait_for_more()
        finally:
            running = False
    assert [each.result() for each in publishers] and statuses == {202, 503}
    assert set(accepted) <= {message["id"] for message in server.api.all("app/acme/msg", limit=250)}


def test_through_pgbouncer_with_one_connection(make_server, cluster, db, receiver, cleanup):
    folder, port = scratch_dir(), free_port()
    db.execute(f"ALTER DATABASE {db.name} SET default_transaction_isolation = serializable")
    db.execute(f"ALTER DATABASE {db.name} SET timezone = 'Asia/Kathmandu'")
    bouncer = subprocess.Popen([
        shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "-q", write_private(folder / "ini", f"""
[databases]
{db.name} = host={cluster.dir} port={cluster.port} user={cluster.create_role("webhooks_api")}
[pgbouncer]
unix_socket_dir = {folder}
listen_port = {port}
auth_type = any
pool_mode = transaction
default_pool_size = 1
""")], **as_server_user())
    cleanup.callback(bouncer.wait)
    cleanup.callback(bouncer.kill)
    wait_until((folder / f".s.PGSQL.{port}").exists)
    server = make_server(db, dsn=f"host={folder} port={port} dbname={db.name}")
    customers = {name: server.client(name) for name in "abcd"}

    def work(name):
        for _ in range(5):
            customers[name].post(f"app/{name}/endpoint", {"url": receiver.url, "description": name})
            server.api.post(f"app/{name}/msg", MESSAGE)
        return {endpoint["description"] for endpoint in customers[name].all(f"app/{name}/endpoint")}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, customers)) == [{name} for name in customers]
    due = "2999-01-01T00:00:00.000Z"
    assert server.api.post("app/a/msg", {**MESSAGE, "deliverAt": due})["deliverAt"] == due


def test_mistakes_in_options_are_named_without_their_values(server):
    def run(*flags, **variables):
        done = subprocess.run([server.program(), *flags], env=variables, text=True, capture_output=True, timeout=30)
        assert done.returncode == 1 and "hunter2" not in done.stderr
        return done.stderr

    assert "--listen" in run("--listen", "8071")
    assert "WEBHOOKS_POOL_SIZE" in run(WEBHOOKS_POOL_SIZE="many")
    assert "--database" in run("--listen", "127.0.0.1:0", "--database", "password='hunter2")
    assert "quote" in run("--database", "host=a", "password=hunter2")
    assert "--datbase" in run("--datbase=password=hunter2")
    assert "in use" in run(WEBHOOKS_LISTEN=f" 127.0.0.1:{server.port}\r")


@pytest.mark.parametrize("token, admitted", [("wrong", 2 + 9), ("", 2 + 5)])
def test_those_without_a_token_leave_connections_free(make_server, db, send, token, admitted):
    server, holder = make_server(db, "--max-connections", 16), db.connect()
    request = head(Client(server, token), start="GET /api/v1/app") if token else b"GET /api/v1/app HTTP/1.1\r\n\r\n"
    with holder.transaction():
        holder.execute("LOCK webhooks._token")
        flood = [send(server, request) for _ in range(14)]
        wait_until(lambda: len(select.select(flood, [], [], 0)[0]) == 14 - admitted)
    assert sorted(response(connection)[0] for connection in flood) == [401] * admitted + [503] * (14 - admitted)


def test_a_revoked_token_cannot_go_on_holding_connections(make_server, db):
    server = make_server(db, "--idle-timeout", 1)
    client = server.client("acme", name="stolen")
    client.get("app/acme")
    db.execute("SELECT webhooks.revoke_token('stolen')")

    def is_refused():
        with server.connect() as connection:
            connection.sendall(head(client, "Content-Length: 9", "Expect: 100-continue"))
            return b" 401 " in connection.recv(100)

    wait_until(is_refused)


def test_a_number_cannot_swell_in_the_database(server, receiver):
    client, start = server.client("acme"), b'{"url": "%s", ' % receiver.url.encode()
    for number in (b"1e131071", b"0E-16000", b"1.5e+01000"):
        refusal = client.post("app/acme/endpoint", start + b'"filter": {"a\\"": %s}}' % number, status=422)
        assert "exponent" in refusal["detail"][0]["msg"]
    client.post("app/acme/endpoint", start + b'"description": "\\" 1e9999", "filter": {"a": 1.7e308}}', status=201)
    for padding in (b"", b" " * 20_000):
        message = b'{"eventType": "a", "payload": {"a": 1e9999}}' + padding
        assert b'{"a": 1e9999}' in server.api.send("POST", "app/acme/msg", message)[1]
