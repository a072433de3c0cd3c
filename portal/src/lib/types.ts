// What the API answers. Times are RFC 3339, ages and durations are seconds, and JSON that is shown comes as text.

export interface Application {
  id: string;
  name: string;
}

export interface Session {
  appId: string | null; // null for an operator
  readOnly: boolean;
}

export interface Page<T> {
  data: T[];
  iterator: string | null;
}

export interface Cause {
  error: string;
  detail: string | null;
  meaning: string;
  advice: string | null;
}

export interface EndpointSummary {
  id: string;
  url: string;
  description: string | null;
  eventTypes: string[];
  state: "active" | "paused" | "disabled" | "unverified";
  waitingOn: string | null;
  pending: number;
  dead: number;
  failingSince: string | null;
  heldUntil: string | null;
  lastAttemptAt: string | null;
  cause: Cause | null; // of the last attempt
  recent: boolean[]; // whether each of the last attempts succeeded, oldest first
}

export interface Endpoint extends EndpointSummary {
  createdAt: string;
  scheme: string;
  headerPrefix: string | null;
  publicKey: string | null;
  oldSecretsUntil: string | null;
  hasHeaders: boolean;
  hasOauth: boolean;
  rateLimit: number | null;
  ratePeriod: number;
  template: string | null;
  channels: string[] | null;
}

export interface Headers {
  headers: Record<string, string>;
  sensitive: string[]; // those whose values are not shown
}

export interface Replay {
  count: number;
  until: string;
}

export interface Delivery {
  id: string;
  eventId: string;
  messageId: string; // the same, unless the event was given an id of its own
  eventType: string;
  endpointId: string;
  url: string | null; // null once the endpoint is deleted
  state: "pending" | "succeeded" | "dead" | "discarded";
  attempts: number;
  createdAt: string;
  lastStatus: number | null;
  cause: Cause | null;
  waitingOn: string | null;
  waitingUntil: string | null;
  app?: Application; // in the console
}

export interface DeliveryPage extends Page<Delivery> {
  /** Set when the search stopped at this time, before the page was full. */
  searchedTo: string | null;
}

export interface Attempt {
  id: string;
  number: number | null;
  startedAt: string;
  duration: number;
  status: number | null;
  cause: Cause | null;
  location: string | null;
  response: string | null;
}

export interface DeliveryDetail extends Delivery {
  erased: boolean;
  history: Attempt[]; // the latest, newest first
}

export interface EventType {
  name: string;
  description: string | null;
  deprecated: boolean;
}

export interface EventTypeDetail extends EventType {
  schema: string | null;
  example: string | null;
}

export interface Traffic {
  times: string[];
  succeeded: number[];
  failed: number[];
}

export interface Trends extends Traffic {
  latency: (number | null)[];
  queueAge: (number | null)[];
}

export interface Status {
  queue: { outbox: number; pending: number; held: number; dead: number; oldestAge: number };
  readiness: { name: string; ok: boolean; detail: string }[];
  alerts: { name: string; since: string; firing: boolean; detail: string }[];
  sources: { name: string; state: string; depth: number | null; oldestAge: number | null; lastError: string | null }[];
}

export interface Tenant {
  app: Application;
  enabled: boolean;
  endpoints: number;
  unwell: number;
  pending: number;
  dead: number;
  attempts: number;
  succeeded: number;
}

export interface Trouble {
  endpoints: (EndpointSummary & { app: Application })[];
  tenants: Tenant[];
}

export interface FoundEvent {
  app: Application;
  type: string;
  createdAt: string;
  outcomes: {
    endpointId: string | null;
    url: string | null;
    deliveryId: string | null;
    outcome: string;
    detail: string;
  }[];
}

export interface AuditRecord {
  at: string;
  who: string;
  action: string;
  tenant: string | null;
  endpointId: string | null;
  reason: string | null;
  detail: string | null;
}
