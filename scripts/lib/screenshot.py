"""Opens the demo's portal at an endpoint that sometimes fails, and saves docs/portal.png."""

import subprocess
import sys
from pathlib import Path

from harness import TOP, free_port
from harness.browser import Browser
from harness.system import setting


def main() -> None:
    command = [sys.executable, str(TOP / "scripts/lib/serve.py"), "--demo", "--port=0",
               f"--database-port={free_port()}", f"--data={Path(setting('WEBHOOKS_TMP')) / 'data'}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo, Browser() as browser:
        try:
            link = next(line for line in demo.stdout or [] if line.startswith("A customer")).split()[-1]
            page = browser.open(viewport={"width": 1160, "height": 720}, deviceScaleFactor=1.5)
            page.goto(link)
            page.locator("tr", hasText="Sales dashboard").locator(".ticks i").nth(9).waitFor()
            page.locator("tr", hasText="Accounting").getByRole("link").click()
            page.locator("tbody tr").nth(8).waitFor()
            page.screenshot(path=str(TOP / "docs/portal.png"))
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
