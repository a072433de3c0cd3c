import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { counted, number, percent, shortNumber } from "../lib/format";
import { EVERY_FEW_SECONDS, useLoad } from "../lib/load";
import { usePlace } from "../lib/router";
import type { Traffic } from "../lib/types";
import { Chart } from "../ui/Chart";
import { Segments } from "../ui/Form";
import { Icon } from "../ui/Icon";
import { Card, Empty, Heading, Table } from "../ui/Layout";
import { Await, Pager } from "../ui/Loading";
import { useScope } from "./scope";
import { Destination, EndpointBadge, Ticks } from "./status";

const HOURS = { "24 hours": 24, "7 days": 7 * 24, "30 days": 30 * 24 };
type Range = keyof typeof HOURS;

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

export function TrafficChart({ traffic: { times, succeeded, failed } }: { traffic: Traffic }): JSX.Element {
  const total = sum(succeeded) + sum(failed);
  return (
    <div class="pad stack tight">
      <p>
        {total === 0 ? (
          "No attempts in this time"
        ) : (
          <>
            <b>{percent(sum(succeeded), total)}</b> of {counted(total, "attempt")} succeeded
          </>
        )}
      </p>
      <Chart
        label="Attempts over time"
        kind="bars"
        times={times}
        format={shortNumber}
        least={2}
        series={[
          { name: "Succeeded", tone: "good", values: succeeded },
          { name: "Failed", tone: "bad", values: failed },
        ]}
      />
    </div>
  );
}

function Activity(): JSX.Element {
  const [range, setRange] = useState<Range>("24 hours");
  const traffic = useLoad(useScope().api.traffic(HOURS[range]), EVERY_FEW_SECONDS);
  return (
    <Card
      title="Attempts"
      tools={<Segments label="Time range" options={Object.keys(HOURS) as Range[]} value={range} onChange={setRange} />}>
      <Await loaded={traffic}>{(data) => <TrafficChart traffic={data} />}</Await>
    </Card>
  );
}

export const Count = ({ of, bad }: { of: number; bad?: boolean }): JSX.Element => (
  <span class={of === 0 ? "muted" : bad ? "bad toned" : undefined}>{number(of)}</span>
);

export function Endpoints(): JSX.Element {
  const { api, link, writable } = useScope();
  const endpoints = useLoad(api.endpoints(usePlace().query.get("after")), EVERY_FEW_SECONDS);
  const none = endpoints.data?.data.length === 0;
  const add = writable && (
    <a class="button primary" href={link(["new-endpoint"])}>
      <Icon name="plus" />
      Add endpoint
    </a>
  );
  return (
    <>
      <Heading title="Endpoints" about="The URLs that receive your events.">
        {!none && add}
      </Heading>
      <Card>
        <Await loaded={endpoints}>
          {({ data, iterator }) => (
            <>
              {none ? (
                <Empty
                  icon="send"
                  title="No endpoints yet"
                  text="An endpoint is a URL of yours. Each event is signed and sent to it as it happens.">
                  {add}
                </Empty>
              ) : (
                <Table
                  rows={data}
                  columns={[
                    {
                      heading: "URL",
                      kind: "main",
                      cell: (row) => <Destination endpoint={row} href={link(["endpoints", row.id])} />,
                    },
                    { heading: "Status", kind: "short", cell: (row) => <EndpointBadge endpoint={row} /> },
                    { heading: "Recent attempts", kind: "medium", cell: (row) => <Ticks recent={row.recent} /> },
                    { heading: "Waiting", kind: "figure", cell: (row) => <Count of={row.pending} /> },
                    { heading: "Failed", kind: "figure", cell: (row) => <Count of={row.dead} bad /> },
                  ]}
                />
              )}
              <Pager iterator={iterator} />
            </>
          )}
        </Await>
      </Card>
      {!none && <Activity />}
    </>
  );
}
