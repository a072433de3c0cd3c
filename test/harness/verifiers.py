"""The signature schemes' public verifiers, from npm."""

import base64
import json
import os
import subprocess
from typing import Any, Optional

from .receiver import Request
from .system import TOP


def run_node(*arguments: Any, environment: Optional[dict[str, str]] = None) -> str:
    """Runs Node.js, where require() finds the packages of test/package.json, and returns its output."""
    env = {**(environment or os.environ), "NODE_PATH": str(TOP / "test/node_modules")}
    return subprocess.run(["node", *map(str, arguments)], env=env, cwd=TOP / "test", text=True, check=True,
                          stdout=subprocess.PIPE, timeout=60).stdout


class Verifiers:
    """One Node.js process that answers many questions."""

    def __init__(self) -> None:
        self._node = subprocess.Popen(["node", TOP / "test/harness/verifiers.mjs"], text=True,
                                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

    def accepts(self, request: Request, secret: str, verifier: str = "standardwebhooks",
                now: Optional[int] = None) -> bool:
        """`verifier` is standardwebhooks, svix, stripe, github, or ed25519 with a whpk_ public key.

        `now` sets the verifier's clock, in Unix seconds.
        """
        assert self._node.stdin and self._node.stdout
        question = {"verifier": verifier, "secret": secret, "body": base64.b64encode(request.body).decode(),
                    "headers": {name.lower(): value for name, value in request.headers.items()}, "now": now}
        print(json.dumps(question), file=self._node.stdin, flush=True)
        return json.loads(self._node.stdout.readline())

    def __enter__(self) -> "Verifiers":
        return self

    def __exit__(self, *_: object) -> None:
        self._node.communicate()
