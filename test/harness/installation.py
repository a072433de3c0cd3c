"""A copy of the staged PostgreSQL, for tests that replace the extension's files."""

import contextlib
import itertools
import os
import shutil
from pathlib import Path

from .system import setting, write_private


def _sibling(folder: Path) -> Path:
    """A new folder whose path is just as long."""
    for number in itertools.count():
        sibling = folder.with_name(str(number).zfill(len(folder.name)))
        with contextlib.suppress(FileExistsError):
            sibling.mkdir()
            break
    return sibling


class Installation:
    """Give `bindir` to Cluster."""

    def __init__(self) -> None:
        staged = Path(setting("WEBHOOKS_TMP")) / "root"
        root = _sibling(staged)
        shutil.copytree(staged, root, symlinks=True, copy_function=os.link, dirs_exist_ok=True)
        self.bindir = root / Path(setting("WEBHOOKS_BINDIR")).relative_to(staged)
        # A server from conda has its paths written into it.
        server = self.bindir / "postgres"
        program = server.read_bytes()
        server.unlink()
        server.write_bytes(program.replace(bytes(staged), bytes(root)))
        server.chmod(0o755)
        [self.sender] = root.rglob("webhooks_sender")
        [self.script] = (path for path in root.rglob("webhooks--*.sql") if path.stem.count("--") == 1)
        self.version = self.script.stem.split("--")[1]

    def add_script(self, versions: str, text: str) -> None:
        write_private(self.script.with_name(f"webhooks--{versions}.sql"), text)
