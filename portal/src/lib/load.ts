// Reading from the API, and acting through it, as a component needs them.

import { useEffect, useRef, useState } from "preact/hooks";
import { ApiError, asApiError, request } from "./http";

export interface Loaded<T> {
  data?: T;
  error?: ApiError;
  reload: () => void;
}

/** A request's URL, with the type of its answer. */
export interface Resource<T> {
  url: string;
  answer?: T;
}

const reloaders = new Set<() => void>();

/** Seconds until the resource is read again, or null for never. */
type Refresh<T> = (data: T) => number | null;
export const EVERY_FEW_SECONDS = (): number => 5;

/** A failed refresh keeps what was shown, beside the error. A hidden page asks for nothing. */
export function useLoad<T>(resource: Resource<T> | null, refresh?: Refresh<T>): Loaded<T> {
  const url = resource?.url;
  const [state, setState] = useState<{ url?: string; data?: T; error?: ApiError }>({});
  const [round, setRound] = useState(0);
  const latestRefresh = useRef(refresh);
  latestRefresh.current = refresh;
  const reload = (): void => setRound((count) => count + 1);

  useEffect(() => {
    if (!url) return;
    const abort = new AbortController();
    let timer: number | undefined;
    const again = (): void => setRound((count) => count + 1);
    const later = (seconds: number | null | undefined): void => {
      if (seconds) timer = setTimeout(() => (document.hidden ? later(1) : again()), seconds * 1000);
    };
    reloaders.add(again);
    request<T>("GET", url, undefined, abort.signal).then(
      (data) => {
        if (abort.signal.aborted) return;
        setState({ url, data });
        later(latestRefresh.current?.(data));
      },
      (failure: unknown) => {
        if (abort.signal.aborted) return;
        const error = asApiError(failure);
        setState((old) => ({ url, error, data: old.url === url && error.passing ? old.data : undefined }));
        if (error.passing) later(5);
      },
    );
    return () => {
      abort.abort();
      clearTimeout(timer);
      reloaders.delete(again);
    };
  }, [url, round]);

  return state.url === url ? { ...state, reload } : { reload };
}

export interface Action {
  busy: boolean;
  error?: ApiError;
  run: (work: () => Promise<unknown>) => void;
}

/** Does one piece of work at a time. Whatever the page shows is read again afterwards. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false });
  const running = useRef(false);
  const run = (work: () => Promise<unknown>): void => {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    void work()
      .then(() => undefined, asApiError)
      .then((error) => {
        running.current = false;
        setState({ busy: false, error });
        for (const reload of reloaders) reload();
      });
  };
  return { ...state, run };
}

/** The answer to a question about what is being typed, asked once the typing rests. A null key asks nothing. */
export function useAnswer<T>(key: string | null, ask: () => Promise<T>): { data?: T; error?: ApiError } {
  const [state, setState] = useState<{ key?: string; data?: T; error?: ApiError }>({});
  const latestAsk = useRef(ask);
  latestAsk.current = ask;
  useEffect(() => {
    if (key === null) return;
    let wanted = true;
    const timer = setTimeout(() => {
      void latestAsk
        .current()
        .then(
          (data) => ({ data }),
          (failure: unknown) => ({ error: asApiError(failure) }),
        )
        .then((result) => wanted && setState({ key, ...result }));
    }, 250);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [key]);
  return state.key === key ? state : {};
}
