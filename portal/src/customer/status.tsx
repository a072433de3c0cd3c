// States, in a customer's words.

import type { JSX } from "preact";
import type { Cause, Delivery, EndpointSummary } from "../lib/types";
import { Badge } from "../ui/Layout";

/** One failure among successes is common, and should not make the page's warnings come and go. */
export const isFailing = ({ recent }: EndpointSummary): boolean =>
  recent.length > 0 && !recent.slice(-3).includes(true);

export function EndpointBadge({ endpoint }: { endpoint: EndpointSummary }): JSX.Element {
  if (endpoint.state === "disabled") return <Badge tone="bad" label="Disabled" />;
  if (endpoint.state === "paused") return <Badge tone="neutral" icon="pause" label="Paused" />;
  if (endpoint.state === "unverified") return <Badge tone="warn" icon="clock" label="Unverified" />;
  if (isFailing(endpoint)) return <Badge tone="bad" icon="warning" label="Failing" />;
  if (endpoint.recent.filter((succeeded) => !succeeded).length > 2) return <Badge tone="warn" label="Unsteady" />;
  return <Badge tone="good" label={endpoint.lastAttemptAt ? "Healthy" : "Active"} />;
}

export const DELIVERY_STATES = { succeeded: "Delivered", pending: "Waiting", dead: "Failed", discarded: "Cancelled" };
const DELIVERY_TONES = { succeeded: "good", pending: "warn", dead: "bad", discarded: "neutral" } as const;

export const DeliveryBadge = ({ state }: { state: Delivery["state"] }): JSX.Element => (
  <Badge tone={DELIVERY_TONES[state]} icon={state === "pending" ? "clock" : undefined} label={DELIVERY_STATES[state]} />
);

const SHORT_CAUSES: Partial<Record<string, string>> = {
  dns: "DNS error",
  connect: "No connection",
  tls: "TLS error",
  timeout: "Timed out",
  protocol: "No valid answer",
  token: "No OAuth2 token",
  refused: "URL not allowed",
  template: "Template error",
  expired: "Expired",
  erased: "Erased",
};

export const shortResult = (status: number | null, cause: Cause | null): string =>
  status ? `HTTP ${status}` : cause ? (SHORT_CAUSES[cause.error] ?? "Not sent") : "";

export const explanation = (cause: Cause): string => `${cause.meaning} ${cause.advice ?? ""}`;

const WAITS: Partial<Record<string, string>> = {
  paused: "The endpoint is paused. Deliveries are sent once it is resumed.",
  disabled: "The endpoint is disabled. Deliveries are sent once it is enabled again.",
  unverified: "The endpoint is not verified. Deliveries are sent once it has answered a challenge.",
  breaker: "The endpoint keeps failing, so it gets only an occasional request until one succeeds.",
  backoff: "The last attempt failed, and another will follow.",
  retry_after: "The endpoint asked for a pause with Retry-After.",
  order: "An earlier event with the same ordering key has to be delivered first.",
  rate_limit: "A rate limit has been reached.",
};

export const whyWaiting = (waitingOn: string | null): string =>
  waitingOn === null
    ? "It is being sent now."
    : (WAITS[waitingOn] ?? "Sending is held up on the sender's side. There is nothing that you need to do.");

export function Ticks({ recent }: { recent: boolean[] }): JSX.Element {
  if (recent.length === 0) return <span class="muted">No attempts yet</span>;
  const label = `${recent.filter(Boolean).length} of the last ${recent.length} attempts succeeded`;
  return (
    <span class="ticks" role="img" aria-label={label}>
      {recent.map((succeeded, index) => (
        <i key={index} class={succeeded ? "good" : "bad"} />
      ))}
    </span>
  );
}

export const Destination = ({
  endpoint,
  href,
  note = endpoint.description,
}: {
  endpoint: EndpointSummary;
  href: string;
  note?: string | null;
}): JSX.Element => (
  <>
    <a class="cover clip" href={href} title={endpoint.url}>
      {endpoint.url}
    </a>
    {note && <span class="clip small muted">{note}</span>}
  </>
);
