"""A copy of the staged PostgreSQL, for tests that replace the extension's files."""

import os
import shutil
from pathlib import Path

from .system import scratch_dir, setting, write_private


class Installation:
    """Give `bindir` to Cluster."""

    def __init__(self) -> None:
        staged, root = Path(setting("WEBHOOKS_TMP")) / "root", scratch_dir("installation") / "root"
        shutil.copytree(staged, root, symlinks=True, copy_function=os.link)
        self.bindir = root / Path(setting("WEBHOOKS_BINDIR")).relative_to(staged)
        [self.sender] = root.rglob("webhooks_sender")
        [self.script] = (path for path in root.rglob("webhooks--*.sql") if path.stem.count("--") == 1)
        self.version = self.script.stem.split("--")[1]

    def add_script(self, versions: str, text: str) -> None:
        write_private(self.script.with_name(f"webhooks--{versions}.sql"), text)
