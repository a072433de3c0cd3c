import type { JSX } from "preact";
import { appApi } from "../lib/api";
import { useLoad } from "../lib/load";
import { href, type Query } from "../lib/router";
import { Shell } from "../Shell";
import { Card } from "../ui/Layout";
import { NotFound } from "../ui/Loading";
import { Catalogue, EventTypePage } from "./Catalogue";
import { Deliveries } from "./Deliveries";
import { DeliveryPage } from "./DeliveryPage";
import { EditEndpoint, NewEndpoint } from "./EndpointForm";
import { EndpointPage } from "./EndpointPage";
import { Endpoints } from "./Endpoints";
import { ScopeContext } from "./scope";

const TABS = { endpoints: "Endpoints", deliveries: "Deliveries", "event-types": "Event types" };

function page([section = "endpoints", id, part]: string[], writable: boolean): JSX.Element {
  if (section === "new-endpoint" && writable) return <NewEndpoint />;
  if (section === "endpoints" && id && part === "edit" && writable) return <EditEndpoint id={id} />;
  if (section === "endpoints") return id ? <EndpointPage id={id} /> : <Endpoints />;
  if (section === "deliveries") return id ? <DeliveryPage id={id} /> : <Deliveries />;
  if (section === "event-types") return id ? <EventTypePage name={id} /> : <Catalogue />;
  return (
    <Card>
      <NotFound />
    </Card>
  );
}

/** One tenant's pages. `path` is what follows `base`, which is empty unless an operator has opened them. */
export function Portal({
  appId,
  base,
  path,
  writable,
}: {
  appId: string;
  base: string[];
  path: string[];
  writable: boolean;
}): JSX.Element {
  const api = appApi(appId);
  const link = (to: string[], query?: Query): string => href([...base, ...to], query);
  const application = useLoad(api.application);
  const section = path[0] && path[0] !== "new-endpoint" ? path[0] : "endpoints";
  return (
    <Shell
      place={application.data?.name}
      readOnly={!writable}
      tabs={Object.entries(TABS).map(([name, label]) => ({ label, href: link([name]), current: name === section }))}
      tools={
        base.length > 0 && (
          <a class="button" href={href([])}>
            Console
          </a>
        )
      }>
      <ScopeContext.Provider key={path.join("/")} value={{ api, link, writable }}>
        {page(path, writable)}
      </ScopeContext.Provider>
    </Shell>
  );
}
