"""Chromium, driven through Playwright's own JavaScript API: `page.getByRole("button", name="Save").click()`."""

import json
import shutil
import subprocess
from typing import Any, Callable, Optional

from .system import TOP

Steps = list[tuple[str, list[Any]]]

# These only narrow down what is meant. Any other call is sent to the browser, with those that came before it.
LOCATING = {"locator", "frameLocator", "filter", "first", "last", "nth", "keyboard", "context"}


class Page:
    """A page or a part of it. Keyword arguments become the call's options, and a property is called like a method."""

    def __init__(self, send: Callable[[Steps], Any], steps: Optional[Steps] = None) -> None:
        self._send, self._steps = send, steps or []

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            steps = [*self._steps, (name, [*arguments, *([options] if options else [])])]
            return Page(self._send, steps) if name in LOCATING or name.startswith("getBy") else self._send(steps)
        return call

    def see(self, text: str) -> None:
        """Waits until the text is shown."""
        __tracebackhide__ = True
        self.getByText(text).filter(visible=True).first().waitFor()

    def button(self, name: str) -> Any:
        return self.getByRole("button", name=name, exact=True)

    def link(self, name: str) -> Any:
        return self.getByRole("link", name=name, exact=True).first()

    def field(self, label: str) -> Any:
        return self.getByLabel(label, exact=True)

    def settle(self) -> None:
        """Waits until the page has a heading and nothing is loading."""
        __tracebackhide__ = True
        self.waitForFunction("() => document.querySelector('h1, h2') && !document.querySelector('[aria-busy=true]')")


class Browser:
    def __init__(self) -> None:
        chromium = shutil.which("chromium") or shutil.which("chromium-browser")
        if not chromium:
            raise RuntimeError("chromium is not on PATH")
        self._node = subprocess.Popen(["node", TOP / "test/browser/driver.mjs", chromium], text=True,
                                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)

    def _send(self, page: Optional[int], steps: Steps) -> Any:
        __tracebackhide__ = True
        assert self._node.stdin and self._node.stdout
        print(json.dumps({"page": page, "steps": steps}), file=self._node.stdin, flush=True)
        answer = json.loads(self._node.stdout.readline())
        if "error" in answer:
            shown = self._send(page, [("locator", ["body"]), ("innerText", [])]) if steps[-1][0] != "innerText" else ""
            raise AssertionError(f"{answer['error']}\nThe page shows:\n{shown[:2000]}")
        return answer["value"]

    def open(self, **options: Any) -> Page:
        """Takes the options of Playwright's newContext."""
        number = self._send(None, [("open", [options])])
        return Page(lambda steps: self._send(number, steps))

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        self._node.communicate()
