"""Folders, ports and the user that servers run as."""

import os
import pwd
import socket
import tempfile
from pathlib import Path
from typing import Any

TOP = Path(__file__).resolve().parents[2]


def setting(name: str) -> str:
    if name not in os.environ:
        raise RuntimeError(f"{name} is not set: start this through scripts/test or scripts/run")
    return os.environ[name]


def as_server_user() -> dict[str, Any]:
    """Arguments for subprocess that drop root, which PostgreSQL refuses to run as."""
    if os.geteuid() != 0:
        return {}
    user = pwd.getpwnam("nobody")
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "cwd": "/"}


def give_to_server(path: Path) -> Path:
    if user := as_server_user():
        os.chown(path, user["user"], user["group"])
    return path


def scratch_dir(name: str = "tmp") -> Path:
    """A new folder of the server's user, removed when the run ends."""
    return give_to_server(Path(tempfile.mkdtemp(prefix=f"{name}.", dir=setting("WEBHOOKS_TMP"))))


def write_private(path: Path, text: str, mode: int = 0o600) -> Path:
    """Replaces a file, in one step, with one that belongs to the server's user."""
    draft = path.with_name(f"{path.name}.new")
    draft.write_bytes(text.encode())
    draft.chmod(mode)
    return give_to_server(draft).replace(path)


def address_family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def free_port(address: str = "127.0.0.1") -> int:
    with socket.socket(address_family(address)) as probe:
        probe.bind((address, 0))
        return probe.getsockname()[1]
