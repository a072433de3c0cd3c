// Every route that the pages use. The server's /api/v1/openapi.json describes them.

import { RawJson, request } from "./http";
import type { Resource } from "./load";
import { type Query, queryString } from "./router";
import type * as T from "./types";

const escape = encodeURIComponent;
const get = <A>(path: string, query: Query = {}): Resource<A> => ({ url: path + queryString(query) });
const post = <A = unknown>(path: string, body: object = {}): Promise<A> => request<A>("POST", path, body);

export const session = get<T.Session>("auth/whoami");
export const catalogue = get<T.EventType[]>("portal/event-type");
export const eventType = (name: string) => get<T.EventTypeDetail>("portal/event-type/content", { name });

export function appApi(appId: string) {
  const app = `app/${escape(appId)}`;
  const portal = `${app}/portal`;
  const endpoint = (id: string): string => `${app}/endpoint/${escape(id)}`;
  const portalEndpoint = (id: string): string => `${portal}/endpoint/${escape(id)}`;
  const delivery = (id: string): string => `${portal}/delivery/${escape(id)}`;
  return {
    application: get<T.Application>(app),
    traffic: (hours: number) => get<T.Traffic>(`${portal}/traffic`, { hours: String(hours) }),

    endpoints: (iterator: string | null) => get<T.Page<T.EndpointSummary>>(`${portal}/endpoint`, { iterator }),
    endpoint: (id: string) => get<T.Endpoint>(portalEndpoint(id)),
    headers: (id: string) => get<T.Headers>(`${endpoint(id)}/headers`),
    addEndpoint: (fields: object) => post<{ id: string }>(`${app}/endpoint`, fields),
    changeEndpoint: (id: string, fields: object) => request("PATCH", endpoint(id), fields),
    changeHeaders: (id: string, headers: object) => request("PATCH", `${endpoint(id)}/headers`, { headers }),
    deleteEndpoint: (id: string) => request("DELETE", endpoint(id)),
    checkUrl: (url: string, endpointId?: string) =>
      post<{ reason: string | null }>(`${portal}/check-url`, { url, endpointId }),
    preview: (template: string, eventType: string) =>
      post<{ body: string }>(`${portal}/preview`, { template: new RawJson(template), eventType }),

    secret: async (id: string) => (await request<{ key: string }>("GET", `${endpoint(id)}/secret`)).key,
    rotate: (id: string, gracePeriodSeconds: number) => post(`${endpoint(id)}/secret/rotate`, { gracePeriodSeconds }),
    pause: (id: string) => request("PATCH", endpoint(id), { disabled: true }),
    resume: (id: string, replay: boolean) => post(`${endpoint(id)}/resume`, { replay }),
    verify: (id: string) => post(`${endpoint(id)}/verify`),
    retryNow: (id: string) => post(`${portalEndpoint(id)}/retry-now`),
    replay: async (id: string, since: string, dryRun: boolean) =>
      (await post<T.Replay>(`${portalEndpoint(id)}/replay`, { since, dryRun })).count,
    sendTest: async (id: string, eventType: string, payload: string) =>
      (await post<{ id: string }>(`${portalEndpoint(id)}/test`, { eventType, payload: new RawJson(payload) })).id,

    deliveries: (query: Query) => get<T.DeliveryPage>(`${portal}/delivery`, query),
    delivery: (id: string) => get<T.DeliveryDetail>(delivery(id)),
    payload: (id: string) => get<{ payload: string | null }>(`${delivery(id)}/payload`),
    resend: (id: string) => post(`${delivery(id)}/resend`),
  };
}
export type AppApi = ReturnType<typeof appApi>;

export const operator = {
  status: get<T.Status>("console/status"),
  trends: (minutes: number) => get<T.Trends>("console/trends", { minutes: String(minutes) }),
  trouble: get<T.Trouble>("console/trouble"),
  tenants: (query: Query) => get<T.Page<T.Tenant>>("console/tenant", query),
  events: (id: string) => get<T.FoundEvent[]>("console/event", { id }),
  deadLetters: (query: Query) => get<T.DeliveryPage>("console/dead-letter", query),
  replay: (fields: object) => post<T.Replay>("console/dead-letter/replay", fields),
  audit: (query: Query) => get<T.Page<T.AuditRecord>>("console/audit", query),
};
