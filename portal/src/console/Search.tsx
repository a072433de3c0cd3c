import type { JSX } from "preact";
import { operator } from "../lib/api";
import { words } from "../lib/format";
import { useLoad } from "../lib/load";
import { usePlace } from "../lib/router";
import type { FoundEvent } from "../lib/types";
import { Filter } from "../ui/Form";
import { Badge, Card, Empty, Heading, Table, Time, type Tone } from "../ui/Layout";
import { Await } from "../ui/Loading";
import { tenantLink } from "./Tenants";

const TONES: Partial<Record<string, Tone>> = { sent: "good", dead: "bad", waiting: "warn", missing: "warn" };

const Event = ({ event: { app, type, createdAt, outcomes } }: { event: FoundEvent }): JSX.Element => (
  <Card
    title={type}
    tools={
      <>
        <a href={tenantLink(app.id)}>{app.name}</a>
        <span class="small muted">
          <Time at={createdAt} />
        </span>
      </>
    }>
    <Table
      rows={outcomes}
      columns={[
        {
          heading: "Outcome",
          kind: "medium",
          cell: ({ outcome }) => <Badge tone={TONES[outcome] ?? "neutral"} label={words(outcome)} />,
        },
        {
          heading: "Endpoint",
          kind: "main",
          cell: ({ endpointId, url, deliveryId }) =>
            endpointId && (
              <a
                class="cover clip"
                href={tenantLink(app.id, deliveryId ? ["deliveries", deliveryId] : ["endpoints", endpointId])}>
                {url ?? endpointId}
              </a>
            ),
        },
        { heading: "Why", kind: "late", cell: ({ detail }) => <span class="muted">{detail}</span> },
      ]}
    />
  </Card>
);

export function Search(): JSX.Element {
  const id = usePlace().query.get("id");
  const events = useLoad(id ? operator.events(id) : null);
  return (
    <>
      <Heading title="Find an event" about="See where an event is, in whichever tenant has it." />
      <Card>
        <div class="filters pad" role="search">
          <Filter name="id" label="Event or delivery id" type="search" />
        </div>
        {events.data?.length === 0 && (
          <Empty
            icon="search"
            title="No event has this id"
            text="Its transaction was not committed, or it is older than the history that is kept."
          />
        )}
      </Card>
      {id && (
        <Await loaded={events} page>
          {(found) => found.map((event) => <Event key={event.app.id} event={event} />)}
        </Await>
      )}
    </>
  );
}
