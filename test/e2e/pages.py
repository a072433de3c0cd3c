"""Running what the docs show, and asking other projects' libraries about the result."""

import json
import re
import subprocess

from harness import TOP


def blocks(page, language="sql"):
    return re.findall(rf"```{language}\n(.*?)```", (TOP / page).read_text(), re.DOTALL)


def paste(db, text, **variables):
    return db.cluster.run("psql", "-XAt", "-d", db.name, "-vON_ERROR_STOP=1",
                          *(f"-v{name}={value}" for name, value in variables.items()), input=text)


def ask(peer, question):
    return json.loads(subprocess.check_output(["node", TOP / "test/harness/peers.mjs", peer], text=True,
                                              input=json.dumps(question)))
