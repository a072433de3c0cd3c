// The page's place is kept in the fragment, so the server has one page to serve, under any prefix.

import { useEffect, useState } from "preact/hooks";

export type Query = Record<string, string | null | undefined>;

export interface Place {
  path: string[];
  query: URLSearchParams;
}

/** Leaves out empty values. The result starts with "?" unless it is empty. */
export function queryString(query: Query): string {
  const text = new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : [])));
  return text.toString() && `?${text.toString()}`;
}

export const href = (path: string[], query: Query = {}): string =>
  `#/${path.map(encodeURIComponent).join("/")}${queryString(query)}`;

export function go(to: string, { replace = false } = {}): void {
  location[replace ? "replace" : "assign"](to);
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment; // A link that was cut short then names nothing, and the page says so.
  }
}

function currentPlace(): Place {
  const [, path = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { path: path.split("/").filter(Boolean).map(decode), query: new URLSearchParams(query) };
}

export function usePlace(): Place {
  const [place, setPlace] = useState(currentPlace);
  useEffect(() => {
    const update = (): void => setPlace(currentPlace());
    update();
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return place;
}
