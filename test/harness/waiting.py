"""Waiting on conditions."""

import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")

TIMEOUT = 20.0


def wait_until(condition: Callable[[], Optional[T]], timeout: float = TIMEOUT, what: str = "") -> T:
    """Returns the first true value of condition()."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or 'a condition'}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def stays(condition: Callable[[], object], seconds: float = 0.3) -> bool:
    """Whether condition() holds for a while. Prefer waiting for a later event that proves the same."""
    try:
        return not wait_until(lambda: not condition(), seconds)
    except TimeoutError:
        return True
