"""Looking at the product's own processes, and limiting them."""

import os
import re
import subprocess
from pathlib import Path
from typing import Union

from .system import as_server_user


def memory(pid: int, field: str = "RssAnon") -> int:
    """A figure of /proc/PID/status in bytes. The default leaves out shared buffers and libraries."""
    return int(re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[0]) << 10


def descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def set_limit(pid: int, name: str, soft: Union[int, str]) -> None:
    """As the process's own user, which needs no privilege. `name` is one of prlimit's, such as nofile."""
    subprocess.run(["prlimit", f"--pid={pid}", f"--{name}={soft}:"], check=True, capture_output=True,
                   **as_server_user())
