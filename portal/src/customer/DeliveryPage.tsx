import type { JSX } from "preact";
import { duration, moment } from "../lib/format";
import { useAction, useLoad } from "../lib/load";
import type { Attempt, DeliveryDetail } from "../lib/types";
import { Code, Id, Json } from "../ui/Code";
import { ActionButton } from "../ui/Form";
import { Icon } from "../ui/Icon";
import { Card, Empty, Facts, Heading, Notice, Time } from "../ui/Layout";
import { Await, Failure } from "../ui/Loading";
import { toast } from "../ui/Toast";
import { useScope } from "./scope";
import { DeliveryBadge, explanation, shortResult, whyWaiting } from "./status";

/** A delivery that is on its way is watched closely, and one that has ended not at all. */
export const whilePending = (delivery: DeliveryDetail): number | null =>
  delivery.state !== "pending" ? null : delivery.waitingOn ? 3 : 0.5;

export function Outcome({ delivery, action }: { delivery: DeliveryDetail; action?: JSX.Element }): JSX.Element {
  const {
    state,
    cause,
    waitingOn,
    waitingUntil,
    history: [last],
  } = delivery;
  switch (state) {
    case "succeeded":
      return (
        <Notice tone="good" title="Delivered" action={action}>
          {last && `The endpoint answered ${shortResult(last.status, null)} in ${duration(last.duration)}.`}
        </Notice>
      );
    case "dead":
      return (
        <Notice tone="bad" title="Not delivered" action={action}>
          {cause && explanation(cause)}
        </Notice>
      );
    case "discarded":
      return (
        <Notice tone="neutral" title="Cancelled" action={action}>
          {cause && explanation(cause)}
        </Notice>
      );
    case "pending":
      return (
        <Notice
          tone={waitingOn ? "warn" : "neutral"}
          action={action}
          title={waitingUntil ? `Waiting until ${moment(waitingUntil)}` : "Waiting"}>
          {whyWaiting(waitingOn)}
        </Notice>
      );
  }
}

const AttemptItem = ({ attempt, repeats }: { attempt: Attempt; repeats: boolean }): JSX.Element => (
  <li class={attempt.cause ? "bad" : "good"}>
    <Icon name={attempt.cause ? "cross" : "check"} />
    <div class="row">
      <b>{shortResult(attempt.status, attempt.cause)}</b>
      <span class="small muted">
        {attempt.number === null ? "Not counted" : `Attempt ${attempt.number}`} · {duration(attempt.duration)}
      </span>
      <span class="small muted push">
        <Time at={attempt.startedAt} />
      </span>
    </div>
    {attempt.cause && !repeats && (
      <p>
        {attempt.cause.meaning} <span class="muted">{attempt.cause.advice}</span>
      </p>
    )}
    {attempt.location && (
      <p>
        It redirects to <code>{attempt.location}</code>
      </p>
    )}
    {attempt.response && (
      <details open={!repeats}>
        <summary class="small muted">Response</summary>
        <Code text={attempt.response} label="Response" />
      </details>
    )}
  </li>
);

function Payload({ id }: { id: string }): JSX.Element {
  const loaded = useLoad(useScope().api.payload(id));
  return (
    <Card title="Payload">
      <Await loaded={loaded}>
        {({ payload }) =>
          payload === null ? (
            <Empty icon="lock" title="Erased" text="This event's payload has been removed for good." />
          ) : (
            <Json json={payload} label="Payload" />
          )
        }
      </Await>
    </Card>
  );
}

function Details({ delivery }: { delivery: DeliveryDetail }): JSX.Element {
  const { api, link, writable } = useScope();
  const action = useAction();
  const { id, state, history } = delivery;
  return (
    <>
      <Heading
        title={delivery.eventType}
        badge={<DeliveryBadge state={state} />}
        back={["Deliveries", link(["deliveries"])]}>
        {writable && state !== "pending" && delivery.url && !delivery.erased && (
          <ActionButton
            action={action}
            primary={state === "dead"}
            work={() => api.resend(id).then(() => toast("Queued to be sent again"))}>
            Resend
          </ActionButton>
        )}
      </Heading>
      <Failure error={action.error} />
      {state !== "succeeded" && (
        <div role="status">
          <Outcome delivery={delivery} />
        </div>
      )}
      <div class="split">
        <div class="stack">
          <Card title="Attempts">
            {history.length === 0 ? (
              <p class="pad muted">No request has been made.</p>
            ) : (
              <ol class="timeline">
                {history.map((attempt, index) => (
                  <AttemptItem
                    key={attempt.id}
                    attempt={attempt}
                    repeats={attempt.cause?.meaning === history[index - 1]?.cause?.meaning}
                  />
                ))}
              </ol>
            )}
          </Card>
          <Payload id={id} />
        </div>
        <Card title="Details">
          <Facts
            facts={{
              Endpoint: delivery.url ? (
                <a href={link(["endpoints", delivery.endpointId])}>{delivery.url}</a>
              ) : (
                "Deleted"
              ),
              Created: <Time at={delivery.createdAt} />,
              "Event id": <Id id={delivery.eventId} what="event id" />,
              "Message id": delivery.messageId !== delivery.eventId && <Id id={delivery.messageId} what="message id" />,
              "Delivery id": <Id id={id} what="delivery id" />,
            }}
          />
        </Card>
      </div>
    </>
  );
}

export function DeliveryPage({ id }: { id: string }): JSX.Element {
  const delivery = useLoad(useScope().api.delivery(id), whilePending);
  return (
    <Await loaded={delivery} page>
      {(data) => <Details delivery={data} />}
    </Await>
  );
}
