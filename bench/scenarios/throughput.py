"""How fast a backlog drains, for each shape of work."""

from collections.abc import Iterator

from bench.contenders import BareLoop, Contender, Extension, Graphile, PgNet, both_versions
from bench.measure import cost, each, race, rates
from bench.report import Figure, Result, at_least, at_most
from bench.stage import RELEASE, Stage
from bench.workload import Workload

MANY_HOSTS = Workload(subscriptions=1000, hosts=1000, tenants=10)
WIDE = "graphile-worker, 200 at once"


def _three(stage: Stage, work: Workload) -> dict[str, Contender]:
    contenders = Extension(stage, work), Graphile(stage, work), BareLoop(stage, work)
    return {contender.name: contender for contender in contenders}


def plain(stage: Stage) -> Iterator[Result]:
    """1 KB events to one subscription."""
    contenders = _three(stage, Workload())
    if stage.has_pg_net:
        contenders[PgNet.name] = PgNet(stage, Workload())
    contenders[RELEASE] = Extension(stage, Workload(), server=stage.release)
    contenders[WIDE] = Graphile(stage, Workload(in_flight=200))
    results = race(contenders, stage.count(100_000))
    runs = rates(results)
    wide = {Extension.name: runs[Extension.name], WIDE: runs.pop(WIDE)}
    target = at_least(2.5, Graphile.name) & at_least(0.7, BareLoop.name)
    yield Figure("1 KB events over HTTPS", "/s", runs, target)
    yield Figure("The same", "/s", wide, at_least(2.5, WIDE))
    yield from (cost(f"1 KB, {name}", drains) for name, drains in results.items())


def storage(stage: Stage) -> Iterator[Result]:
    """WAL and disk for 100 B events of 1,000 tenants, beside the last release."""
    work = Workload(subscriptions=1000, tenants=1000, payload_bytes=100)
    results = race(both_versions(stage, work), stage.count(100_000))
    name = "100 B, 1,000 tenants"
    yield Figure(f"{name}: WAL to deliver", "B", each(results, lambda run: run.deliver_wal), at_most(850))
    yield Figure(f"{name}: disk", "B", each(results, lambda run: run.disk), at_most(450))
    yield from (cost(f"{name}, {version}", runs) for version, runs in results.items())


def _shape(stage: Stage, name: str, work: Workload, deliveries: int) -> Iterator[Result]:
    with stage.scoped():
        results = race(_three(stage, work), stage.count(deliveries))
    yield Figure(name, "/s", rates(results), at_least(2, Graphile.name) | at_least(0.8, BareLoop.name))
    yield cost(name, results[Extension.name])


def payloads(stage: Stage) -> Iterator[Result]:
    """Payloads of 100 B, 20 KB and 1 MB."""
    yield from _shape(stage, "100 B payloads", Workload(payload_bytes=100), 40_000)
    yield from _shape(stage, "20 KB payloads", Workload(payload_bytes=20 << 10, path="large"), 5_000)
    megabyte = Workload(payload_bytes=1 << 20, path="large", in_flight=8)
    yield from _shape(stage, "1 MB payloads", megabyte, 200)


def fanout(stage: Stage) -> Iterator[Result]:
    """Each event to 10 and to 10,000 subscriptions."""
    for size in (10, stage.count(10_000)):
        yield from _shape(stage, f"Fan-out of {size:,}", Workload(subscriptions=size, fanout=size), 40_000)


def hosts(stage: Stage) -> Iterator[Result]:
    """1,000 host names."""
    yield from _shape(stage, "1,000 host names", MANY_HOSTS, 24_000)


def slow(stage: Stage) -> Iterator[Result]:
    """Receivers that take 100 ms, with 1,024 requests in flight."""
    work = Workload(subscriptions=64, hosts=64, tenants=8, path="slow", in_flight=1024)
    yield from _shape(stage, "Receivers that take 100 ms", work, 20_000)


def features(stage: Stage) -> Iterator[Result]:
    """The price of egress rules, custom headers, ordering, a template and OAuth2."""
    guarded = Extension(stage, Workload())
    guarded.db.execute(
        """INSERT INTO webhooks.egress_profiles (name, networks, ports, tenants)
           VALUES ('bench', '{127.0.0.0/8}', %s, '{*}');
           UPDATE webhooks.subscriptions SET egress_profile = 'bench', allowed_networks = '{127.0.0.1/32}';
           SELECT webhooks.set_headers(id, jsonb_build_object('Authorization', md5(id), 'X-Team', 'a'))
           FROM webhooks.subscriptions""", [stage.receiver.https_port])
    templated = Extension(stage, Workload())
    templated.db.execute(
        "UPDATE webhooks.subscriptions SET template = %s",
        {"id": "{{id}}", "text": "{{type}}: {{data.items.0.name}}", "time": "{{timestamp}}", "data": "{{data}}"})
    authorized = Extension(stage, Workload())
    authorized.db.execute("SELECT webhooks.set_oauth(id, replace(url, '/fast', '/token'), 'bench', md5(id)) "
                          "FROM webhooks.subscriptions")
    contenders = {
        "Profile, allowlist and headers": guarded,
        "Ordered, 1,000 keys": Extension(stage, Workload(ordering_keys=1000)),
        "Template": templated,
        "OAuth2": authorized,
        "plain": Extension(stage, Workload()),
    }
    results = rates(race(contenders, stage.count(50_000)))
    for name, share in zip(contenders, (0.95, 0.5, 0.85, 0.85)):
        runs = {Extension.name: results[name], "plain": results["plain"]}
        yield Figure(name, "/s", runs, at_least(share, "plain"))
