import type { JSX } from "preact";
import { Count } from "../customer/Endpoints";
import { operator } from "../lib/api";
import { percent } from "../lib/format";
import { useLoad } from "../lib/load";
import { href, type Query, usePlace } from "../lib/router";
import type { Tenant } from "../lib/types";
import { Filter } from "../ui/Form";
import { Badge, Card, Empty, Heading, Table } from "../ui/Layout";
import { Await, Pager } from "../ui/Loading";

export const tenantLink = (app: string, path: string[] = [], query?: Query): string =>
  href(["tenants", app, ...path], query);

export const TenantTable = ({ rows }: { rows: Tenant[] }): JSX.Element => (
  <Table
    rows={rows}
    columns={[
      {
        heading: "Tenant",
        kind: "main",
        cell: (row) => (
          <>
            <a class="cover" href={tenantLink(row.app.id)}>
              {row.app.name}
            </a>{" "}
            {!row.enabled && <Badge tone="neutral" icon="pause" label="Held" />}
          </>
        ),
      },
      { heading: "Endpoints", kind: "figure", cell: (row) => <Count of={row.endpoints} /> },
      { heading: "Failing", kind: "figure", cell: (row) => <Count of={row.unwell} bad /> },
      { heading: "Success, 24 h", kind: "figure", cell: (row) => percent(row.succeeded, row.attempts) },
      { heading: "Waiting", kind: "figure", cell: (row) => <Count of={row.pending} /> },
      { heading: "Dead letters", kind: "figure", cell: (row) => <Count of={row.dead} bad /> },
    ]}
  />
);

export function Tenants(): JSX.Element {
  const { query } = usePlace();
  const tenants = useLoad(operator.tenants({ search: query.get("search"), iterator: query.get("after") }));
  return (
    <>
      <Heading title="Tenants" about="Open one to see the portal as that customer does." />
      <Card>
        <div class="filters pad" role="search">
          <Filter name="search" label="Name or id" type="search" />
        </div>
        <Await loaded={tenants}>
          {({ data, iterator }) => (
            <>
              {data.length > 0 ? (
                <TenantTable rows={data} />
              ) : query.has("search") ? (
                <Empty icon="search" title="No tenant matches" text="Try a part of its name." />
              ) : (
                <Empty
                  icon="list"
                  title="No tenants yet"
                  text="One appears when an application is created through the API, or a URL is subscribed in SQL."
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
