// A link brings its token in the fragment, which no server or log sees. The token is then taken out of the address,
// so that it is not bookmarked or passed on with a link to a page, and kept for as long as the tab is open.

const KEY = `webhooks.token:${location.pathname}`;

/** A browser may deny storage to a frame. The token then lasts until the frame is loaded again. */
function stored<T>(access: (storage: Storage) => T): T | null {
  try {
    return access(sessionStorage);
  } catch {
    return null;
  }
}

let current = stored((storage) => storage.getItem(KEY));
let listener: (() => void) | undefined;

export const token = (): string | null => current;

export function setToken(text: string | null): void {
  current = text;
  stored((storage) => (text ? storage.setItem(KEY, text) : storage.removeItem(KEY)));
  listener?.();
}

export function onTokenChange(changed: () => void): void {
  listener = changed;
}

/** Takes `#token=…&page=/deliveries&theme=dark` in, also when only the fragment of an open page has changed. */
export function acceptLink(): void {
  const link = new URLSearchParams(location.hash.startsWith("#/") ? "" : location.hash.slice(1));
  if (link.has("token")) {
    const theme = link.get("theme") ?? "";
    stored((storage) => storage.setItem("webhooks.theme", theme));
    chosenTheme = theme;
    history.replaceState(null, "", `#/${(link.get("page") ?? "").replace(/^\//, "")}`);
    setToken(link.get("token")?.trim() ?? null);
  }
  applyTheme();
}

let chosenTheme = stored((storage) => storage.getItem("webhooks.theme"));
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme(): void {
  const dark = chosenTheme === "dark" || (chosenTheme !== "light" && prefersDark.matches);
  document.documentElement.dataset.theme = dark ? "dark" : "light";
}
prefersDark.addEventListener("change", applyTheme);
