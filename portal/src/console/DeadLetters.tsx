import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { deliveryColumns, EventFilters, NoMatchSoFar, SearchPager } from "../customer/Deliveries";
import { ReplayDialog } from "../customer/Recovery";
import { operator } from "../lib/api";
import { useLoad } from "../lib/load";
import { type Query, usePlace } from "../lib/router";
import { Field, Filter } from "../ui/Form";
import { Card, Empty, Heading, Table } from "../ui/Layout";
import { Await } from "../ui/Loading";
import { tenantLink } from "./Tenants";

const RATES: [string, string][] = [
  ["", "As fast as limits allow"],
  ["1000", "1,000 a second"],
  ["100", "100 a second"],
  ["10", "10 a second"],
];

function Replay({ filters, onClose }: { filters: Query; onClose: () => void }): JSX.Element {
  const [rate, setRate] = useState("");
  const [reason, setReason] = useState("");
  // The replay ends where the count did, so that it does not take newer events that nobody has seen.
  const [until, setUntil] = useState(filters.until);
  const replay = async (dryRun: boolean): Promise<number> => {
    const answer = await operator.replay({ ...filters, until, rate: Number(rate) || null, reason, dryRun });
    setUntil(answer.until);
    return answer.count;
  };
  return (
    <ReplayDialog title="Replay dead letters" selection="all that match" replay={replay} onClose={onClose}>
      <p>
        This takes{" "}
        {Object.values(filters).some(Boolean)
          ? "every dead letter that matches the filters"
          : "the dead letters of all tenants"}
        . Those of a disabled endpoint wait until it is enabled.
      </p>
      <Field label="Pace" options={RATES} value={rate} onChange={setRate} />
      <Field label="Reason, for the audit log" value={reason} onChange={setReason} />
    </ReplayDialog>
  );
}

export function DeadLetters({ writable }: { writable: boolean }): JSX.Element {
  const { query } = usePlace();
  const [replaying, setReplaying] = useState(false);
  const filters = Object.fromEntries(["tenant", "type", "since", "until"].map((name) => [name, query.get(name)]));
  const page = useLoad(operator.deadLetters({ ...filters, iterator: query.get("after") }));
  // Operational events belong to no application, so there is no portal to open.
  const columns = deliveryColumns((row) =>
    row.app && row.app.name !== "webhooks.system" ? tenantLink(row.app.id, ["deliveries", row.id]) : undefined,
  );
  return (
    <>
      <Heading
        title="Dead letters"
        about="Deliveries that have failed for good, and have not been replayed or discarded.">
        {writable && (
          <button
            type="button"
            class="primary"
            disabled={!page.data?.data.length && !page.data?.searchedTo}
            onClick={() => setReplaying(true)}>
            Replay…
          </button>
        )}
      </Heading>
      <Card>
        <div class="filters pad" role="search">
          <Filter name="tenant" label="Tenant" placeholder="Any" />
          <EventFilters />
        </div>
        <Await loaded={page}>
          {({ data, iterator, searchedTo }) => (
            <>
              {data.length === 0 && searchedTo ? (
                <NoMatchSoFar />
              ) : data.length === 0 ? (
                <Empty
                  icon="check"
                  title="No dead letters"
                  text={
                    Object.values(filters).some(Boolean) ? "None matches these filters." : "Nothing needs a replay."
                  }
                />
              ) : (
                <Table
                  rows={data}
                  columns={[
                    columns.event,
                    { heading: "Tenant", kind: "medium", cell: (row) => <span class="clip">{row.app?.name}</span> },
                    columns.url,
                    columns.result,
                    columns.time,
                  ]}
                />
              )}
              <SearchPager iterator={iterator} searchedTo={searchedTo} />
            </>
          )}
        </Await>
      </Card>
      {replaying && <Replay filters={filters} onClose={() => setReplaying(false)} />}
    </>
  );
}
