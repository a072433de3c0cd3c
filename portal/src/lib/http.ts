// Requests to the API, and its errors in words that a page can show.

import { sentence } from "./format";
import { token } from "./link";

export class ApiError extends Error {
  /** `status` is 0 without an answer. `field` names the member of the request that is at fault. */
  constructor(
    readonly status: number,
    message: string,
    readonly field?: string,
  ) {
    super(message);
  }

  /** Whether asking again later may help. */
  get passing(): boolean {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

export const asApiError = (failure: unknown): ApiError =>
  failure instanceof ApiError ? failure : new ApiError(0, "The server cannot be reached. Check your connection.");

/** Valid JSON text that goes into a request as it is, with its digits and its order. */
export class RawJson {
  constructor(readonly text: string) {}
}

function serialise(body: object): string {
  const members = Object.entries(body).flatMap(([name, value]) =>
    value === undefined
      ? []
      : [`${JSON.stringify(name)}:${value instanceof RawJson ? value.text.trim() : JSON.stringify(value)}`],
  );
  return `{${members.join(",")}}`;
}

async function refusal(response: Response): Promise<ApiError> {
  const { status } = response;
  if (status === 429) return new ApiError(status, "There have been too many requests. Wait a moment.");
  if (status >= 500) return new ApiError(status, "The service is not available just now.");
  const { detail } = (await response.json().catch(() => ({}))) as {
    detail?: string | { loc: string[]; msg: string }[];
  };
  const first = Array.isArray(detail) ? detail[0] : { msg: detail, loc: [] };
  return new ApiError(
    status,
    sentence(first?.msg ?? `the request was refused with status ${status}`),
    first?.loc.at(-1),
  );
}

let onRejected: ((token: string | null) => void) | undefined;

/** Called when the server no longer takes a token. */
export function onTokenRejected(rejected: typeof onRejected): void {
  onRejected = rejected;
}

/** `url` is relative to /api/v1/, which stands beside /portal under whatever prefix a proxy gives them. */
export async function request<T>(method: string, url: string, body?: object, signal?: AbortSignal): Promise<T> {
  const used = token();
  // A browser would resolve such an id, and so reach another resource than the one that is meant.
  if (/(^|\/)\.\.?(\/|$)/.test(url.replace(/\?.*/, ""))) throw new ApiError(404, "This id cannot be used in a URL.");
  const response = await fetch(`api/v1/${url}`, {
    method,
    signal,
    cache: "no-store",
    credentials: "same-origin",
    body: body && serialise(body),
    headers: { authorization: `Bearer ${encodeURI(used ?? "")}`, ...(body && { "content-type": "application/json" }) },
  });
  if (response.status === 401) onRejected?.(used);
  if (!response.ok) throw await refusal(response);
  const text = await response.text();
  return (text ? JSON.parse(text) : undefined) as T;
}
