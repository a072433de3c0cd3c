import type { JSX } from "preact";
import { operator } from "../lib/api";
import { useLoad } from "../lib/load";
import { usePlace } from "../lib/router";
import { Filter } from "../ui/Form";
import { Card, Empty, Heading, Table, Time } from "../ui/Layout";
import { Await, Pager } from "../ui/Loading";

export function Audit(): JSX.Element {
  const { query } = usePlace();
  const page = useLoad(
    operator.audit({ tenant: query.get("tenant"), action: query.get("action"), iterator: query.get("after") }),
  );
  return (
    <>
      <Heading title="Audit log" about="Who changed what, through the portal, the API or SQL." />
      <Card>
        <div class="filters pad" role="search">
          <Filter name="tenant" label="Tenant" placeholder="Any" />
          <Filter name="action" label="Action" placeholder="Any" />
        </div>
        <Await loaded={page}>
          {({ data, iterator }) => (
            <>
              {data.length === 0 ? (
                <Empty icon="list" title="No records" text="Nothing that matches has been done." />
              ) : (
                <Table
                  rows={data}
                  columns={[
                    {
                      heading: "Action",
                      kind: "main",
                      cell: (row) => (
                        <>
                          <b>{row.action}</b> <code class="muted">{row.endpointId}</code>
                          {row.reason && (
                            <span class="clip" title={row.reason}>
                              {row.reason}
                            </span>
                          )}
                          {row.detail && (
                            <details>
                              <summary class="clip small muted">{row.detail}</summary>
                              <code>{row.detail}</code>
                            </details>
                          )}
                        </>
                      ),
                    },
                    { heading: "Tenant", kind: "medium", cell: (row) => row.tenant },
                    {
                      heading: "By",
                      kind: "medium",
                      cell: (row) => (
                        <span class="clip" title={row.who}>
                          {row.who}
                        </span>
                      ),
                    },
                    {
                      heading: "Time",
                      kind: "medium end",
                      cell: (row) => (
                        <span class="muted">
                          <Time at={row.at} />
                        </span>
                      ),
                    },
                  ]}
                />
              )}
              <Pager iterator={iterator} />
            </>
          )}
        </Await>
      </Card>
    </>
  );
}
