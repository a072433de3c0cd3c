"""The signature schemes' public verifiers, from npm."""

import base64
import json
import subprocess
from typing import Optional

from .receiver import Request
from .system import TOP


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
