import type { JSX } from "preact";
import { Portal } from "../customer/Portal";
import { setToken } from "../lib/link";
import { href } from "../lib/router";
import { Shell } from "../Shell";
import { Card } from "../ui/Layout";
import { NotFound } from "../ui/Loading";
import { Audit } from "./Audit";
import { DeadLetters } from "./DeadLetters";
import { Overview } from "./Overview";
import { Search } from "./Search";
import { Tenants } from "./Tenants";

export function Console({ path, writable }: { path: string[]; writable: boolean }): JSX.Element {
  const [section = "overview", appId, ...rest] = path;
  if (section === "tenants" && appId)
    return <Portal key={appId} appId={appId} base={[section, appId]} path={rest} writable={writable} />;

  const pages = [
    { name: "overview", label: "Overview", page: <Overview /> },
    { name: "tenants", label: "Tenants", page: <Tenants /> },
    { name: "events", label: "Events", page: <Search /> },
    { name: "dead-letters", label: "Dead letters", page: <DeadLetters writable={writable} /> },
    { name: "audit", label: "Audit", page: <Audit /> },
  ];
  return (
    <Shell
      place="Console"
      readOnly={!writable}
      tabs={pages.map(({ name, label }) => ({ label, href: href([name]), current: name === section }))}
      tools={
        <button type="button" onClick={() => setToken(null)}>
          Sign out
        </button>
      }>
      {pages.find(({ name }) => name === section)?.page ?? (
        <Card>
          <NotFound />
        </Card>
      )}
    </Shell>
  );
}
