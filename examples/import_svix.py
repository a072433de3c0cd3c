#!/usr/bin/env python3
"""Copies event types, applications, endpoints, secrets and headers from a server with Svix's API to webhooks_server.

    SOURCE_URL=… SOURCE_TOKEN=… TARGET_URL=… TARGET_TOKEN=… python3 import_svix.py

Ids are kept, the source is only read, and it can be run again. It lists what it could not copy, and then exits with 1.
"""

import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Iterator

TYPE = "description schemas deprecated groupName featureFlag featureFlags example"
APPLICATION = "id uid name metadata throttleRate rateLimit"
ENDPOINT = """id uid url description disabled eventTypes filterTypes channels metadata throttleRate rateLimit
              ratePeriod ordered template contentType envelope filter"""


class Refused(Exception):
    pass


class Api:
    def __init__(self, side: str) -> None:
        url, token = (os.environ.get(f"{side}_{name}", "").strip() for name in ("URL", "TOKEN"))
        if not (url and token):
            sys.exit(f"Set {side}_URL and {side}_TOKEN.")
        self.base, self.token = url.rstrip("/").removesuffix("/api/v1") + "/api/v1/", token

    def call(self, method: str, path: list[str], body: Any = None, **query: Any) -> Any:
        url = self.base + "/".join(urllib.parse.quote(part, safe="") for part in path)
        request = urllib.request.Request(f"{url}?{urllib.parse.urlencode(query)}", method=method,
                                         data=None if body is None else json.dumps(body).encode(),
                                         headers={"Content-Type": "application/json", "User-Agent": "import_svix"})
        request.add_unredirected_header("Authorization", f"Bearer {self.token}")
        for pause in (1, 2, 4, 8, 16, 0):
            try:
                with urllib.request.urlopen(request, timeout=60) as response:
                    return json.loads(response.read() or "null")
            except urllib.error.HTTPError as error:
                if not pause or error.code not in (429, 502, 503, 504):
                    raise Refused(f"{method} {url}: {error.code} {error.read().decode(errors='replace')}") from None
                time.sleep(pause)

    def each(self, path: list[str], **query: Any) -> Iterator[Any]:
        while True:
            page = self.call("GET", path, limit=250, **query)
            yield from page["data"]
            if page["done"]:
                return
            query["iterator"] = page["iterator"]


def pick(item: Any, names: str) -> dict[str, Any]:
    return {"uid": None, **{name: item[name] for name in names.split() if name in item}}


def copy_endpoint(source: Api, target: Api, path: list[str], endpoint: Any) -> Iterator[str]:
    """Yields what is left to do by hand."""
    secret = source.call("GET", [*path, "secret"])["key"]
    if secret.startswith("whpk_"):
        yield "not copied, because the source shows only the public half of its key"
        return
    target.call("PUT", path, {**pick(endpoint, ENDPOINT), "secret": secret})
    headers = source.call("GET", [*path, "headers"])
    if headers["headers"]:
        target.call("PATCH", [*path, "headers"], {"headers": headers["headers"]})
    copied = target.call("GET", [*path, "headers"])
    present = {name.lower() for name in [*copied["headers"], *copied["sensitive"]]}
    for name in headers["sensitive"]:
        if name.lower() not in present:
            yield f"set its header {name}, whose value the source withholds"
    if endpoint.get("hasOauth") and not target.call("GET", path)["hasOauth"]:
        yield "set its OAuth2 credentials, which the source withholds"


def copy(source: Api, target: Api) -> Iterator[str]:
    # An endpoint cannot subscribe to an archived type, so types are archived last.
    types = list(source.each(["event-type"], include_archived="true", with_content="true"))
    for each in types:
        try:
            target.call("PUT", ["event-type", each["name"]], pick(each, TYPE))
        except Refused as error:
            yield str(error)
            each["archived"] = False

    for application in source.each(["app"]):
        path = ["app", application["id"]]
        try:
            target.call("PUT", path, pick(application, APPLICATION))
        except Refused as error:
            yield str(error)
            continue
        for endpoint in source.each([*path, "endpoint"], order="ascending"):
            try:
                for task in copy_endpoint(source, target, [*path, "endpoint", endpoint["id"]], endpoint):
                    yield f"Endpoint {endpoint['id']} of {application['id']}: {task}"
            except Refused as error:
                yield str(error)

    for each in types:
        if each.get("archived"):
            target.call("DELETE", ["event-type", each["name"]])


def main() -> int:
    source, target, problems = Api("SOURCE"), Api("TARGET"), 0
    try:
        target.call("GET", ["app"], limit=1)
        for problems, problem in enumerate(copy(source, target), 1):
            print(problem, file=sys.stderr)
    except (Refused, OSError, ValueError) as error:
        sys.exit(f"Stopped: {error}")
    print(f"Done, with {problems} things left to do." if problems else "Everything was copied.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
