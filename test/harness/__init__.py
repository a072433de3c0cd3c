"""Real servers on loopback for the tests, the demo and the benchmarks. See docs/contributing.md."""

from .certificates import Authority, Certificate
from .cluster import Cluster, new_master_key
from .database import Database, Session
from .dns import DnsServer
from .receiver import Receiver, Reply, Request
from .system import TOP, as_server_user, free_port, scratch_dir, write_private
from .verifiers import Verifiers
from .waiting import stays, wait_until

__all__ = [
    "TOP", "Authority", "Certificate", "Cluster", "Database", "DnsServer", "Receiver", "Reply", "Request",
    "Session", "Verifiers", "as_server_user", "free_port", "new_master_key", "scratch_dir", "stays",
    "wait_until", "write_private",
]
