import type { JSX } from "preact";
import { catalogue, eventType } from "../lib/api";
import { useLoad } from "../lib/load";
import { usePlace } from "../lib/router";
import type { EventType } from "../lib/types";
import { Json } from "../ui/Code";
import { Filter } from "../ui/Form";
import { Badge, Card, Empty, Heading, Table } from "../ui/Layout";
import { Await } from "../ui/Loading";
import { useScope } from "./scope";

export const matching = (types: EventType[], search: string): EventType[] =>
  types.filter(({ name, description }) =>
    `${name} ${description ?? ""}`.toLowerCase().includes(search.trim().toLowerCase()),
  );

const Deprecated = ({ type }: { type: EventType }): JSX.Element | null =>
  type.deprecated ? <Badge tone="warn" label="Deprecated" /> : null;

export function Catalogue(): JSX.Element {
  const { link } = useScope();
  const search = usePlace().query.get("search") ?? "";
  return (
    <>
      <Heading title="Event types" about="The events that an endpoint can receive." />
      <Card>
        <Await loaded={useLoad(catalogue)}>
          {(types) =>
            types.length === 0 ? (
              <Empty icon="list" title="No event types are listed" text="An endpoint can still receive all events." />
            ) : (
              <>
                <div class="filters pad" role="search">
                  <Filter name="search" label="Search" type="search" />
                </div>
                {matching(types, search).length === 0 ? (
                  <Empty icon="search" title="No event type matches" text="Try a shorter search." />
                ) : (
                  <Table
                    rows={matching(types, search)}
                    columns={[
                      {
                        heading: "Name",
                        kind: "main",
                        cell: (row) => (
                          <>
                            <a class="cover" href={link(["event-types", row.name])}>
                              {row.name}
                            </a>{" "}
                            <Deprecated type={row} />
                          </>
                        ),
                      },
                      { heading: "Description", cell: (row) => <span class="clip muted">{row.description}</span> },
                    ]}
                  />
                )}
              </>
            )
          }
        </Await>
      </Card>
    </>
  );
}

export function EventTypePage({ name }: { name: string }): JSX.Element {
  const { link } = useScope();
  const part = (label: string, json: string | null): JSX.Element => (
    <Card title={label}>{json ? <Json json={json} label={label} /> : <p class="pad muted">None is given.</p>}</Card>
  );
  return (
    <Await loaded={useLoad(eventType(name))} page>
      {(type) => (
        <>
          <Heading
            title={type.name}
            badge={<Deprecated type={type} />}
            back={["Event types", link(["event-types"])]}
            about={<span class="lines">{type.description}</span>}>
            <a class="button" href={link(["deliveries"], { type: type.name })}>
              View deliveries
            </a>
          </Heading>
          <div class="halves">
            {part("Example", type.example)}
            {part("Schema", type.schema)}
          </div>
        </>
      )}
    </Await>
  );
}
