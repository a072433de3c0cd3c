import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { dayAndClock, duration, moment, number } from "../lib/format";
import { type Action, useAction, useLoad } from "../lib/load";
import { go, usePlace } from "../lib/router";
import type { Endpoint } from "../lib/types";
import { Id } from "../ui/Code";
import { ActionButton, Dialog } from "../ui/Form";
import { Card, Facts, Heading, Notice, Tags, Time } from "../ui/Layout";
import { Await, Failure } from "../ui/Loading";
import { toast } from "../ui/Toast";
import { DeliveryList } from "./Deliveries";
import { Count } from "./Endpoints";
import { deliveries, Enable, Recover } from "./Recovery";
import { useScope } from "./scope";
import { Secret } from "./Secret";
import { EndpointBadge, explanation, isFailing, Ticks, whyWaiting } from "./status";
import { TestEvent } from "./TestEvent";

type Question = "enable" | "recover" | "pause" | "delete";

/** What is wrong with the endpoint, and the next step. */
function Trouble({
  endpoint,
  action,
  ask,
}: {
  endpoint: Endpoint;
  action: Action;
  ask: (question: Question) => void;
}): JSX.Element | null {
  const { api, writable } = useScope();
  const { id, state, cause, waitingOn, failingSince, heldUntil } = endpoint;
  const why = cause ? explanation(cause) : "";
  const button = (label: string, work: () => Promise<unknown>, done: string): JSX.Element | false =>
    writable && (
      <ActionButton action={action} work={() => work().then(() => toast(done))}>
        {label}
      </ActionButton>
    );

  if (state === "disabled") {
    return (
      <Notice
        tone="bad"
        title="This endpoint is disabled"
        action={
          writable && (
            <button type="button" class="primary" onClick={() => ask("enable")}>
              Enable…
            </button>
          )
        }>
        {why} New events are kept until it is enabled again.
      </Notice>
    );
  }
  if (state === "paused") {
    return (
      <Notice
        tone="neutral"
        title="This endpoint is paused"
        action={button("Resume", () => api.resume(id, false), "The endpoint is resumed")}>
        New events are kept, and sent once it is resumed.
      </Notice>
    );
  }
  if (state === "unverified") {
    return (
      <Notice
        tone="warn"
        title="This endpoint is not verified"
        action={button("Send challenge", () => api.verify(id), "A challenge is on its way")}>
        It gets events once it has answered a challenge with a 2xx status. {why}
      </Notice>
    );
  }
  if (isFailing(endpoint)) {
    return (
      <Notice
        tone="bad"
        title={failingSince ? `Failing since ${dayAndClock(failingSince)}` : "The last attempt failed"}>
        {why} {waitingOn && whyWaiting(waitingOn)} {heldUntil && `The next is due at ${moment(heldUntil)}.`}
      </Notice>
    );
  }
  return waitingOn ? (
    <Notice tone="neutral" title="Deliveries are waiting">
      {whyWaiting(waitingOn)}
    </Notice>
  ) : null;
}

const Settings = ({ endpoint }: { endpoint: Endpoint }): JSX.Element => (
  <Card title="Settings">
    <Facts
      facts={{
        "Event types": endpoint.eventTypes.includes("*") ? "All" : <Tags names={endpoint.eventTypes} />,
        Channels: endpoint.channels && <Tags names={endpoint.channels} />,
        "Custom headers": endpoint.hasHeaders && "Set",
        Authentication: endpoint.hasOauth && "OAuth2 client credentials",
        "Rate limit": endpoint.rateLimit && `${number(endpoint.rateLimit)} in ${duration(endpoint.ratePeriod)}`,
        Body: endpoint.template && "From a template",
        Created: <Time at={endpoint.createdAt} />,
        "Endpoint id": <Id id={endpoint.id} what="endpoint id" />,
      }}
    />
  </Card>
);

function Details({ endpoint }: { endpoint: Endpoint }): JSX.Element {
  const { api, link, writable } = useScope();
  const action = useAction();
  const [question, ask] = useState<Question | null>(null);
  const { id } = endpoint;
  const onClose = (): void => ask(null);
  const tabs = { "": "Deliveries", settings: "Settings and secret", ...(writable && { test: "Test" }) };
  const wanted = usePlace().query.get("tab") ?? "";
  const tab = Object.hasOwn(tabs, wanted) ? wanted : "";
  const remove = async (): Promise<void> => {
    await api.deleteEndpoint(id);
    go(link(["endpoints"]), { replace: true });
    toast("The endpoint is deleted");
  };
  return (
    <>
      <Heading
        title={endpoint.url}
        badge={<EndpointBadge endpoint={endpoint} />}
        about={endpoint.description}
        back={["Endpoints", link(["endpoints"])]}>
        {writable && (
          <>
            <a class="button" href={link(["endpoints", id, "edit"])}>
              Edit
            </a>
            {endpoint.state === "active" && (
              <button type="button" onClick={() => ask("pause")}>
                Pause…
              </button>
            )}
            <button type="button" class="danger" onClick={() => ask("delete")}>
              Delete…
            </button>
          </>
        )}
      </Heading>
      <Trouble endpoint={endpoint} action={action} ask={ask} />
      <Failure error={action.error} />
      <Card>
        <Facts
          large
          facts={{
            "Recent attempts": <Ticks recent={endpoint.recent} />,
            "Last attempt": endpoint.lastAttemptAt ? <Time at={endpoint.lastAttemptAt} relative /> : "–",
            Waiting: (
              <span class="row">
                <Count of={endpoint.pending} />
                {writable && endpoint.pending > 0 && endpoint.state === "active" && (
                  <ActionButton action={action} work={() => api.retryNow(id).then(() => toast("Retrying now"))}>
                    Retry now
                  </ActionButton>
                )}
              </span>
            ),
            Failed: (
              <span class="row">
                <Count of={endpoint.dead} bad />
                {writable && endpoint.dead > 0 && (
                  <button type="button" onClick={() => ask("recover")}>
                    Resend…
                  </button>
                )}
              </span>
            ),
          }}
        />
      </Card>
      <nav class="tabs" aria-label="Endpoint">
        {Object.entries(tabs).map(([name, label]) => (
          <a key={name} href={link(["endpoints", id], { tab: name })} aria-current={name === tab ? "page" : undefined}>
            {label}
          </a>
        ))}
      </nav>
      {tab === "" ? (
        <Card>
          <DeliveryList endpoint={id} />
        </Card>
      ) : (
        <div class="split">
          <div class="stack">
            {tab === "test" ? <TestEvent id={id} eventTypes={endpoint.eventTypes} /> : <Secret endpoint={endpoint} />}
          </div>
          <Settings endpoint={endpoint} />
        </div>
      )}
      {question === "enable" && <Enable endpoint={endpoint} onClose={onClose} />}
      {question === "recover" && <Recover id={id} onClose={onClose} />}
      {question === "pause" && (
        <Dialog title="Pause this endpoint?" confirm="Pause" work={() => api.pause(id)} onClose={onClose}>
          <p>Nothing is sent to it until you resume it. New events are kept meanwhile, for as long as history is.</p>
        </Dialog>
      )}
      {question === "delete" && (
        <Dialog title="Delete this endpoint?" confirm="Delete" danger work={remove} onClose={onClose}>
          <p>
            <b>{endpoint.url}</b> will get no more events. This cannot be undone.
          </p>
          {endpoint.pending + endpoint.dead > 0 && (
            <p>It also cancels {deliveries(endpoint.pending + endpoint.dead)} that it has not received.</p>
          )}
        </Dialog>
      )}
    </>
  );
}

export function EndpointPage({ id }: { id: string }): JSX.Element {
  const endpoint = useLoad(useScope().api.endpoint(id), () => 3);
  return (
    <Await loaded={endpoint} page>
      {(data) => <Details endpoint={data} />}
    </Await>
  );
}
