import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { AppApi } from "../lib/api";
import type { Query } from "../lib/router";

/** The tenant whose pages are shown. An operator sees the same pages under another address. */
export interface Scope {
  api: AppApi;
  writable: boolean;
  link: (path: string[], query?: Query) => string;
}

export const ScopeContext = createContext<Scope | null>(null);

export function useScope(): Scope {
  const scope = useContext(ScopeContext);
  if (!scope) throw new Error("a tenant's page is shown outside its scope");
  return scope;
}
