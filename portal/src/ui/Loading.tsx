// What stands in for data that has not come, and the buttons that lead to more of it.

import type { ComponentChildren, JSX } from "preact";
import type { ApiError } from "../lib/http";
import type { Loaded } from "../lib/load";
import { href, usePlace } from "../lib/router";
import { Empty, Notice } from "./Layout";

export const NotFound = (): JSX.Element => (
  <Empty
    icon="search"
    title="Not found"
    text="This does not exist, was deleted, or is older than the history that is kept.">
    <a class="button" href={href([])}>
      Go to the start
    </a>
  </Empty>
);

export const Failure = ({ error }: { error?: ApiError }): JSX.Element | null =>
  error ? (
    <div role="alert">
      <Notice tone="bad" title={error.message} />
    </div>
  ) : null;

/** `page` is for what fills the page, which needs a card of its own while it is missing. */
export function Await<T>({
  loaded: { data, error, reload },
  page,
  children,
}: {
  loaded: Loaded<T>;
  page?: boolean;
  children: (data: T) => ComponentChildren;
}): JSX.Element {
  if (data !== undefined) {
    return (
      <>
        {error && (
          <p class="pad small warn toned" role="alert">
            This may be out of date. {error.message}
          </p>
        )}
        {children(data)}
      </>
    );
  }
  return (
    <div class={page ? "card" : undefined} aria-busy={!error}>
      {!error ? (
        <div class="skeleton stack pad">
          <i />
          <i />
          <i />
          <span class="unseen">Loading</span>
        </div>
      ) : error.status === 404 ? (
        <NotFound />
      ) : error.status === 422 ? (
        <Empty icon="search" title="A filter is not valid" text={error.message} />
      ) : (
        <Empty icon="warning" title="This could not be loaded" text={error.message}>
          <button type="button" onClick={reload}>
            Try again
          </button>
        </Empty>
      )}
    </div>
  );
}

/** Pages are links, so that Back, a reload and a bookmark all return to the same rows. */
export function Pager({
  iterator,
  children,
}: {
  iterator: string | null;
  children?: ComponentChildren;
}): JSX.Element | null {
  const { path, query } = usePlace();
  const link = (after: string | null, label: string): JSX.Element => (
    <a class="button" href={href(path, { ...Object.fromEntries(query), after })}>
      {label}
    </a>
  );
  if (!iterator && !query.has("after")) return null;
  return (
    <footer class="row more">
      {children}
      {query.has("after") && link(null, "First page")}
      {iterator && link(iterator, "Next page")}
    </footer>
  );
}
