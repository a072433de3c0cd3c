import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { duration, sentence } from "../lib/format";
import { ApiError, RawJson } from "../lib/http";
import { syntaxError } from "../lib/json";
import { useAction, useAnswer, useLoad } from "../lib/load";
import { go } from "../lib/router";
import type { Endpoint, Headers } from "../lib/types";
import { Choice, Field, submitting } from "../ui/Form";
import { Card, Heading, Notice } from "../ui/Layout";
import { Await, Failure } from "../ui/Loading";
import { toast } from "../ui/Toast";
import { EventTypesField, type Header, HeadersField, isKept, TemplateField } from "./EndpointFields";
import { useScope } from "./scope";

/** The form's values, by the names that the API's errors use for them. */
const draftOf = (endpoint?: Endpoint, headers?: Headers) => ({
  url: endpoint?.url ?? "",
  description: endpoint?.description ?? "",
  eventTypes: endpoint?.eventTypes ?? ["*"],
  headers: [
    ...Object.entries(headers?.headers ?? {}).map(([name, value]): Header => ({ name, value })),
    ...(headers?.sensitive ?? []).map((name): Header => ({ name, value: "", hiddenAs: name })),
  ],
  oauth: endpoint?.hasOauth ?? false,
  tokenUrl: "",
  clientId: "",
  clientSecret: "",
  scope: "",
  auth: "basic",
  throttleRate: String(endpoint?.rateLimit ?? ""),
  ratePeriod: String(endpoint?.ratePeriod ?? 1),
  template: endpoint?.template ?? "",
});
type Draft = ReturnType<typeof draftOf>;
type TextField = { [Name in keyof Draft]: Draft[Name] extends string ? Name : never }[keyof Draft];

const mistake = (field: keyof Draft, message: string): ApiError => new ApiError(422, message, field);

/** The server forgets headers and credentials when the origin changes, so that they cannot be led elsewhere. */
function changesOrigin(from: string, to: string): boolean {
  try {
    return new URL(from).origin !== new URL(to).origin;
  } catch {
    return false;
  }
}

function headersOf(rows: Header[], moves: boolean): Record<string, string> {
  const filled = rows.map((row) => ({ ...row, name: row.name.trim() })).filter((row) => row.name || row.value);
  const names = filled.map(({ name }) => name.toLowerCase());
  const repeated = filled.find((_, index) => names.indexOf(names[index] ?? "") < index);
  if (repeated) throw mistake("headers", `The header ${repeated.name} is given twice.`);
  const lost = filled.find((row) => row.hiddenAs && !row.value && (moves || !isKept(row)));
  if (lost) throw mistake("headers", `Enter the value of ${lost.name} again, or remove it.`);
  return Object.fromEntries(filled.filter((row) => !isKept(row)).map(({ name, value }) => [name, value]));
}

/** What the API is sent. An edit sends only what was changed, and so undoes nothing that others did meanwhile. */
function fieldsOf(draft: Draft, saved: Draft, moves: boolean): object {
  const { url, description, eventTypes, tokenUrl, clientId, clientSecret, scope, auth, template } = draft;
  const changed = (...names: (keyof Draft)[]): boolean => names.some((name) => draft[name] !== saved[name]);
  const rate = draft.throttleRate.trim();
  const invalid = template.trim() && syntaxError(template);
  if (eventTypes.length === 0) throw mistake("eventTypes", "Choose at least one event type.");
  if (!/^(0*[1-9]\d{0,8})?$/.test(rate)) throw mistake("throttleRate", "Enter a whole number above 0, in digits only.");
  if (invalid) throw mistake("template", invalid);
  const setsOauth = changed("oauth", "tokenUrl", "clientId", "clientSecret", "scope", "auth") || (moves && draft.oauth);
  const missing = (["tokenUrl", "clientId", "clientSecret"] as const).find((name) => !draft[name].trim());
  if (setsOauth && draft.oauth && missing) throw mistake(missing, "This is needed for OAuth2.");
  return {
    ...(changed("url") && { url }),
    ...(changed("description") && { description }),
    ...(changed("eventTypes") && { eventTypes: eventTypes.includes("*") ? null : eventTypes }),
    ...(changed("throttleRate") && { throttleRate: rate ? Number(rate) : null }),
    ...(changed("ratePeriod") && { ratePeriod: Number(draft.ratePeriod) }),
    ...(changed("template") && { template: template.trim() ? new RawJson(template) : null }),
    ...(setsOauth && {
      oauth: draft.oauth ? { tokenUrl, clientId, clientSecret, auth, ...(scope && { scope }) } : null,
    }),
  };
}

function Section({
  title,
  about,
  open,
  children,
}: {
  title: string;
  about: string;
  open: boolean;
  children: ComponentChildren;
}): JSX.Element {
  const [startsOpen] = useState(open);
  return (
    <details class="card" open={startsOpen}>
      <summary>
        {title} <span class="small muted">{about}</span>
      </summary>
      <div class="pad stack">{children}</div>
    </details>
  );
}

function Form({ endpoint, headers }: { endpoint?: Endpoint; headers?: Headers }): JSX.Element {
  const { api, link } = useScope();
  const action = useAction();
  const form = useRef<HTMLFormElement>(null);
  const [saved] = useState(() => draftOf(endpoint, headers));
  const [draft, setDraft] = useState(saved);
  const [submitted, setSubmitted] = useState(saved);
  const [urlToCheck, setUrlToCheck] = useState(saved.url);
  const verdict = useAnswer(
    urlToCheck === draft.url && draft.url !== saved.url && draft.url.trim() ? draft.url : null,
    () => api.checkUrl(draft.url, endpoint?.id),
  );
  const moves = changesOrigin(saved.url, draft.url);
  const back = link(endpoint ? ["endpoints", endpoint.id] : ["endpoints"]);

  // An error stays at its field until the field is changed.
  const atFault = Object.keys(draft).find((name) => name === action.error?.field) as keyof Draft | undefined;
  const bind = <Name extends keyof Draft>(name: Name) => ({
    value: draft[name],
    onChange: (value: Draft[Name]) => setDraft((old) => ({ ...old, [name]: value })),
    error: atFault === name && draft[name] === submitted[name] ? action.error?.message : undefined,
  });
  const oauthField = (name: TextField, label: string, type?: "password"): JSX.Element => (
    <Field {...bind(name)} label={label} type={type} placeholder={saved.oauth && !moves ? "Saved, and hidden" : ""} />
  );

  useEffect(() => {
    const invalid = action.error && form.current?.querySelector<HTMLElement>("[aria-invalid=true], [data-invalid]");
    invalid?.closest("details")?.setAttribute("open", "");
    invalid?.focus();
  }, [action.error]);

  const save = async (): Promise<void> => {
    setSubmitted(draft);
    const fields = fieldsOf(draft, saved, moves);
    const given = headersOf(draft.headers, moves);
    if (!endpoint) {
      const { id } = await api.addEndpoint({ ...fields, ...(Object.keys(given).length > 0 && { headers: given }) });
      go(link(["endpoints", id], { tab: "settings" }), { replace: true });
      toast("The endpoint is added");
      return;
    }
    await api.changeEndpoint(endpoint.id, fields);
    if (draft.headers !== saved.headers || (moves && draft.headers.length > 0)) {
      const kept = draft.headers.map(({ name }) => name.trim().toLowerCase());
      const removed = saved.headers.filter(({ name }) => !kept.includes(name.toLowerCase()));
      await api.changeHeaders(endpoint.id, {
        ...Object.fromEntries(removed.map(({ name }) => [name, null])),
        ...given,
      });
    }
    go(link(["endpoints", endpoint.id], { tab: "settings" }), { replace: true });
    toast("Saved");
  };

  const url = bind("url");
  const periods = [...new Set([1, 60, 3600, 86400, Number(saved.ratePeriod)])];
  const periodNames: Partial<Record<number, string>> = { 1: "Second", 60: "Minute", 3600: "Hour", 86400: "Day" };
  return (
    <form class="stack narrow" ref={form} onSubmit={submitting(() => action.run(save))}>
      <Heading
        title={endpoint ? "Edit endpoint" : "Add an endpoint"}
        back={[endpoint ? "Endpoint" : "Endpoints", back]}
      />
      <Card>
        <div class="pad stack">
          <div onFocusOut={() => setUrlToCheck(draft.url)}>
            <Field
              {...url}
              label="URL"
              inputMode="url"
              required
              placeholder="https://example.com/webhooks"
              error={verdict.data?.reason ? sentence(`the URL is refused: ${verdict.data.reason}`) : url.error}
              help="Each event is sent here as a POST."
            />
          </div>
          {moves && (saved.oauth || saved.headers.some(isKept)) && (
            <Notice tone="warn" title="This is another server">
              Hidden header values and OAuth2 credentials do not move to it. Enter them again below.
            </Notice>
          )}
          <Field {...bind("description")} label="Description" placeholder="Optional" />
          <EventTypesField {...bind("eventTypes")} />
        </div>
      </Card>
      <Section title="Headers" about="Sent with every request" open={saved.headers.length > 0}>
        <HeadersField {...bind("headers")} />
      </Section>
      <Section title="OAuth2" about="For a server that wants an access token" open={saved.oauth}>
        <Choice checked={draft.oauth} onChange={bind("oauth").onChange}>
          Get a token with client credentials
        </Choice>
        {draft.oauth && (
          <>
            {oauthField("tokenUrl", "Token URL")}
            <div class="halves">
              {oauthField("clientId", "Client id")}
              {oauthField("clientSecret", "Client secret", "password")}
              {oauthField("scope", "Scope, if any")}
              <Field
                {...bind("auth")}
                label="Send the credentials"
                options={[
                  ["basic", "In a Basic header"],
                  ["post", "In the body"],
                ]}
              />
            </div>
          </>
        )}
      </Section>
      <Section title="Rate limit" about="What exceeds it waits" open={saved.throttleRate !== ""}>
        <div class="halves">
          <Field {...bind("throttleRate")} label="Requests" inputMode="numeric" placeholder="No limit" />
          <Field
            {...bind("ratePeriod")}
            label="Per"
            options={periods.map((seconds) => [String(seconds), periodNames[seconds] ?? duration(seconds)])}
          />
        </div>
      </Section>
      <Section title="Body template" about="For a server that wants a shape of its own" open={saved.template !== ""}>
        <TemplateField {...bind("template")} eventTypes={draft.eventTypes} />
      </Section>
      {(!atFault || atFault === "oauth") && <Failure error={action.error} />}
      <div class="row">
        <button class="primary" aria-disabled={action.busy}>
          {endpoint ? "Save" : "Add endpoint"}
        </button>
        <a class="button" href={back}>
          Cancel
        </a>
      </div>
    </form>
  );
}

export const NewEndpoint = (): JSX.Element => <Form />;

export function EditEndpoint({ id }: { id: string }): JSX.Element {
  const { api } = useScope();
  const [endpoint, headers] = [useLoad(api.endpoint(id)), useLoad(api.headers(id))];
  return (
    <Await loaded={endpoint} page>
      {(found) => (
        <Await loaded={headers} page>
          {(saved) => <Form endpoint={found} headers={saved} />}
        </Await>
      )}
    </Await>
  );
}
