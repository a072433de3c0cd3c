import type { JSX } from "preact";
import { dayAndClock } from "../lib/format";
import { EVERY_FEW_SECONDS, useLoad } from "../lib/load";
import { catalogue } from "../lib/api";
import { usePlace } from "../lib/router";
import type { Delivery, DeliveryPage } from "../lib/types";
import { Filter } from "../ui/Form";
import { Card, type Column, Empty, Heading, Table, Time } from "../ui/Layout";
import { Await, Pager } from "../ui/Loading";
import { useScope } from "./scope";
import { DELIVERY_STATES, DeliveryBadge, shortResult } from "./status";

export const deliveryColumns = (href: (row: Delivery) => string | undefined) =>
  ({
    state: { heading: "Status", kind: "short", cell: (row) => <DeliveryBadge state={row.state} /> },
    event: {
      heading: "Event",
      kind: "main",
      cell: (row) => (
        <a class={href(row) ? "cover clip" : "clip"} href={href(row)}>
          {row.eventType}
        </a>
      ),
    },
    id: { heading: "Event id", kind: "late", cell: (row) => <code class="clip muted">{row.eventId}</code> },
    url: { heading: "Endpoint", kind: "late", cell: (row) => <span class="clip muted">{row.url ?? "Deleted"}</span> },
    result: {
      heading: "Result",
      kind: "short",
      cell: (row) =>
        shortResult(row.lastStatus, row.cause) || (row.state === "pending" && <span class="muted">Not sent yet</span>),
    },
    time: {
      heading: "Time",
      kind: "medium end",
      cell: (row) => (
        <span class="muted">
          <Time at={row.createdAt} />
        </span>
      ),
    },
  }) satisfies Record<string, Column<Delivery>>;

export function NoMatchSoFar(): JSX.Element {
  return <Empty icon="search" title="No match so far" text="The next page searches further back." />;
}

export function SearchPager({ iterator, searchedTo }: Omit<DeliveryPage, "data">): JSX.Element {
  return (
    <Pager iterator={iterator}>
      {searchedTo && <span class="muted">Searched back to {dayAndClock(searchedTo)}.</span>}
    </Pager>
  );
}

/** An event's type, which may also be a prefix, and the times between which it happened. */
export function EventFilters(): JSX.Element {
  const types = useLoad(catalogue).data ?? [];
  return (
    <>
      <Filter name="type" label="Event type" list="event-types" placeholder="Any" />
      <datalist id="event-types">
        {types.map(({ name }) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      <Filter name="since" label="From" type="datetime-local" />
      <Filter name="until" label="Until" type="datetime-local" />
    </>
  );
}

/** The page's address holds the filters. The first page follows new deliveries. */
export function DeliveryList({ endpoint }: { endpoint?: string }): JSX.Element {
  const { api, link } = useScope();
  const { query } = usePlace();
  const filters = Object.fromEntries(["state", "type", "since", "until", "id"].map((name) => [name, query.get(name)]));
  const page = useLoad(
    api.deliveries({ ...filters, endpoint_id: endpoint, iterator: query.get("after") }),
    query.has("after") ? undefined : EVERY_FEW_SECONDS,
  );
  const columns = deliveryColumns((row) => link(["deliveries", row.id]));
  return (
    <>
      <div class="filters pad" role="search">
        <Filter name="state" label="Status" options={[["", "Any"], ...Object.entries(DELIVERY_STATES)]} />
        <EventFilters />
        <Filter name="id" label="Event or delivery id" type="search" />
      </div>
      <Await loaded={page}>
        {({ data, iterator, searchedTo }) => (
          <>
            {data.length > 0 ? (
              <Table
                rows={data}
                columns={[
                  columns.state,
                  columns.event,
                  endpoint ? columns.id : columns.url,
                  columns.result,
                  columns.time,
                ]}
              />
            ) : searchedTo ? (
              <NoMatchSoFar />
            ) : Object.values(filters).some(Boolean) || query.has("after") ? (
              <Empty icon="search" title="No deliveries match" text="Try a wider time, or fewer filters." />
            ) : (
              <Empty icon="list" title="No deliveries yet" text="Events appear here as they are sent." />
            )}
            <SearchPager iterator={iterator} searchedTo={searchedTo} />
          </>
        )}
      </Await>
    </>
  );
}

export const Deliveries = (): JSX.Element => (
  <>
    <Heading title="Deliveries" about="Each event that was sent, or is still to be sent, to one of your endpoints." />
    <Card>
      <DeliveryList />
    </Card>
  </>
);
