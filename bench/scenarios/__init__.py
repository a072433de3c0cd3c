"""The scenarios, by the names that select them. Each yields its results as it gets them."""

from collections.abc import Callable, Iterator

from bench.report import Result
from bench.scenarios import (backlog, connections, gentle, history, latency, mix, portal, publishing, retention, server,
                             sources, subscriptions, throughput, update)
from bench.stage import Stage

SCENARIOS: dict[str, Callable[[Stage], Iterator[Result]]] = {
    "mix": mix.healthy,
    "troubled": mix.troubled,
    "drain": throughput.plain,
    "storage": throughput.storage,
    "payloads": throughput.payloads,
    "fanout": throughput.fanout,
    "hosts": throughput.hosts,
    "slow": throughput.slow,
    "features": throughput.features,
    "cold": connections.cold,
    "sparse": connections.sparse,
    "latency": latency.idle,
    "steady": latency.steady,
    "fairness": latency.fairness,
    "crowd": latency.crowd,
    "gentle": gentle.gentle,
    "publishing": publishing.publishing,
    "subscriptions": subscriptions.many,
    "backlog": backlog.million,
    "scheduled": backlog.scheduled,
    "sources": sources.sources,
    "citus": sources.citus,
    "history": history.history,
    "lookups": history.look_ups,
    "portal": portal.screens,
    "purge": history.purge,
    "server": server.server,
    "update": update.update,
    "retention": retention.retention,
}
