// What surrounds every page: the application's name and logo, and the tabs.

import type { ComponentChildren, JSX } from "preact";
import { setAccent } from "./lib/accent";
import { Icon } from "./ui/Icon";
import { Badge } from "./ui/Layout";

// The server writes its settings into the page, so the first paint and an expired link have them too.
const { name, accent, logo } = document.documentElement.dataset;
if (accent) setAccent(accent);

export interface Tab {
  label: string;
  href: string;
  current: boolean;
}

interface Props {
  place?: ComponentChildren;
  tabs?: Tab[];
  readOnly?: boolean;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export const Shell = ({ place, tabs, readOnly, tools, children }: Props): JSX.Element => (
  <>
    <header class="top">
      <div class="brand">
        {logo ? (
          <img src={logo} alt={name ? "" : "Logo"} />
        ) : (
          <span class="mark">
            <Icon name="send" />
          </span>
        )}
        {(name || !logo) && <b class="clip">{name || "Webhooks"}</b>}
        {place && (
          <>
            <span class="slash" />
            <span class="clip">{place}</span>
          </>
        )}
        <span class="row push">
          {readOnly && <Badge tone="neutral" icon="lock" label="Read-only" />}
          {tools}
        </span>
      </div>
      {tabs && (
        <nav class="tabs" aria-label="Main">
          {tabs.map(({ label, href, current }) => (
            <a key={label} href={href} aria-current={current ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
      )}
    </header>
    <main>{children}</main>
  </>
);
