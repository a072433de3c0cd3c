// Lets the Python tests use Playwright. Each line of input is a chain of calls, and each line of output its result.

import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

const browser = await chromium.launch({ executablePath: process.argv[2], args: ["--disable-gpu", "--disable-quic"] });
const pages = [];

const commands = {
  // Opens a page with a profile of its own, and returns its number. Whatever must never happen goes into `problems`.
  async open(options) {
    const context = await browser.newContext({ locale: "en-US", timezoneId: "UTC", reducedMotion: "reduce", ...options });
    context.setDefaultTimeout(30_000);
    const page = Object.assign(await context.newPage(), { problems: [], urls: [] });
    page.on("pageerror", (error) => page.problems.push(String(error)));
    page.on("console", (message) => {
      if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
        page.problems.push(message.text());
    });
    page.on("request", (request) => page.urls.push(request.url()));

    page.accessibility = async () => {
      await page.evaluate(axe.source);
      const { violations } = await page.evaluate("axe.run({ resultTypes: ['violations'], preload: false })");
      return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
    };
    page.download = async (label) => {
      const [download] = await Promise.all([page.waitForEvent("download"), page.getByText(label).click()]);
      return download.path();
    };
    return pages.push(page) - 1;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { page, steps } = JSON.parse(line);
  try {
    let value = page === null ? commands : pages[page];
    for (const [name, args] of steps) value = await (typeof value[name] === "function" ? value[name](...args) : value[name]);
    const isData = Array.isArray(value) || Object(value) !== value || value.constructor === Object;
    console.log(JSON.stringify({ value: isData ? value ?? null : null }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message }));
  }
}
await browser.close();
