import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Count, TrafficChart } from "../customer/Endpoints";
import { Destination, EndpointBadge } from "../customer/status";
import { operator } from "../lib/api";
import { counted, duration, fromNow, number, sentence, words } from "../lib/format";
import { useLoad } from "../lib/load";
import type { Status, Trouble } from "../lib/types";
import { Chart } from "../ui/Chart";
import { Segments } from "../ui/Form";
import { Icon } from "../ui/Icon";
import { Badge, Card, Facts, Heading, Notice, Table } from "../ui/Layout";
import { Await } from "../ui/Loading";
import { tenantLink, TenantTable } from "./Tenants";

const MINUTES = { "1 hour": 60, "6 hours": 360, "24 hours": 1440 };
type Range = keyof typeof MINUTES;

// These count the whole queue, so an open console asks less often than a customer's page does.
const REFRESH = (): number => 15;

const Check = ({ ok, name, detail }: Status["readiness"][number]): JSX.Element => (
  <li class={ok ? "check good" : "check bad"}>
    <Icon name={ok ? "check" : "cross"} />
    <b>
      {name}
      <span class="unseen">{ok ? ": in order" : ": has a problem"}</span>
    </b>
    <span class={ok ? "muted" : "toned"}>{detail}</span>
  </li>
);

function Summary({ status: { queue, alerts, readiness } }: { status: Status }): JSX.Element {
  return (
    <>
      {readiness
        .filter(({ ok }) => !ok)
        .map(({ name, detail }) => (
          <Notice key={name} tone="bad" title={`Not ready: ${name}`}>
            {sentence(detail)}
          </Notice>
        ))}
      {alerts.map(({ name, since, firing, detail }) => (
        <Notice key={name} tone={firing ? "bad" : "warn"} title={`${firing ? "Alert" : "Warning"}: ${words(name)}`}>
          {sentence(detail)} It began {fromNow(since)}.
        </Notice>
      ))}
      <Card>
        <Facts
          large
          facts={{
            "Queue age": duration(queue.oldestAge),
            "In the outbox": number(queue.outbox),
            Due: number(queue.pending - queue.held),
            Held: number(queue.held),
            "Dead letters": <Count of={queue.dead} bad />,
          }}
        />
      </Card>
    </>
  );
}

function Charts({ range }: { range: Range }): JSX.Element {
  return (
    <Await loaded={useLoad(operator.trends(MINUTES[range]), REFRESH)} page>
      {(trends) => {
        const line = (title: string, name: string, values: (number | null)[], least: number): JSX.Element => (
          <Card title={title}>
            <div class="pad">
              <Chart
                label={title}
                kind="line"
                times={trends.times}
                format={duration}
                least={least}
                series={[{ name, tone: "accent", values }]}
              />
            </div>
          </Card>
        );
        return (
          <>
            <Card title="Throughput">
              <TrafficChart traffic={trends} />
            </Card>
            <div class="halves">
              {line("Queue age", "Oldest work that is due", trends.queueAge, 1)}
              {line("Latency", "Mean time from event to success", trends.latency, 0.01)}
            </div>
          </>
        );
      }}
    </Await>
  );
}

const Troubled = ({ trouble: { endpoints, tenants } }: { trouble: Trouble }): JSX.Element => (
  <>
    <Card title="Endpoints in most trouble">
      {endpoints.length === 0 ? (
        <p class="pad muted">No endpoint is failing or disabled, or has dead letters.</p>
      ) : (
        <Table
          rows={endpoints}
          columns={[
            {
              heading: "Endpoint",
              kind: "main",
              cell: (row) => (
                <Destination
                  endpoint={row}
                  note={row.cause?.meaning}
                  href={tenantLink(row.app.id, ["endpoints", row.id])}
                />
              ),
            },
            { heading: "Tenant", kind: "medium", cell: (row) => <span class="clip">{row.app.name}</span> },
            { heading: "Status", kind: "short", cell: (row) => <EndpointBadge endpoint={row} /> },
            { heading: "Waiting", kind: "figure", cell: (row) => <Count of={row.pending} /> },
            { heading: "Dead letters", kind: "figure", cell: (row) => <Count of={row.dead} bad /> },
          ]}
        />
      )}
    </Card>
    {tenants.length > 0 && (
      <Card title="Tenants in most trouble">
        <TenantTable rows={tenants} />
      </Card>
    )}
  </>
);

export function Overview(): JSX.Element {
  const [range, setRange] = useState<Range>("1 hour");
  const status = useLoad(operator.status, REFRESH);
  const ready = status.data?.readiness.every(({ ok }) => ok);
  return (
    <>
      <Heading
        title="Overview"
        badge={status.data && <Badge tone={ready ? "good" : "bad"} label={ready ? "Ready" : "Not ready"} />}>
        <Segments label="Time range" options={Object.keys(MINUTES) as Range[]} value={range} onChange={setRange} />
      </Heading>
      <Await loaded={status} page>
        {(data) => <Summary status={data} />}
      </Await>
      <Charts range={range} />
      <Await loaded={useLoad(operator.trouble, REFRESH)} page>
        {(data) => <Troubled trouble={data} />}
      </Await>
      {status.data && (
        <div class="halves">
          <Card title="Readiness">
            <ul class="list">
              {status.data.readiness.map((check) => (
                <Check key={check.name} {...check} name={words(check.name)} />
              ))}
            </ul>
          </Card>
          <Card title="Sources">
            {status.data.sources.length === 0 ? (
              <p class="pad muted">No events are collected from other databases.</p>
            ) : (
              <ul class="list">
                {status.data.sources.map(({ name, state, depth, oldestAge, lastError }) => (
                  <Check
                    key={name}
                    name={name}
                    ok={!lastError}
                    detail={[
                      words(state),
                      depth !== null && `${counted(depth, "event")} to collect`,
                      oldestAge && `the oldest for ${duration(oldestAge)}`,
                      lastError,
                    ]
                      .filter(Boolean)
                      .join(" · ")}
                  />
                ))}
              </ul>
            )}
          </Card>
        </div>
      )}
    </>
  );
}
