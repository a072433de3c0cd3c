import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { fromNow, fullTime, moment } from "../lib/format";
import { Icon, type IconName } from "./Icon";

export type Tone = "good" | "bad" | "warn" | "neutral";

interface HeadingProps {
  title: string;
  badge?: ComponentChildren;
  about?: ComponentChildren;
  back?: [label: string, href: string];
  children?: ComponentChildren;
}

let pagesShown = 0;

/** Names the page. After a move to another page it takes the focus, so that a keyboard starts from the top. */
export function Heading({ title, badge, about, back, children }: HeadingProps): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    // The first page leaves the focus alone, since it may be a frame in somebody else's page.
    if (pagesShown++ > 0 && document.activeElement === document.body) heading.current?.focus({ preventScroll: true });
  }, []);
  useEffect(() => {
    document.title = `${title} · Webhooks`;
  }, [title]);
  return (
    <div class="heading">
      <div>
        {back && (
          <a class="back" href={back[1]}>
            <Icon name="back" />
            {back[0]}
          </a>
        )}
        <div class="row">
          <h1 tabindex={-1} ref={heading}>
            {title}
          </h1>
          {badge}
        </div>
        {about && <p class="muted">{about}</p>}
      </div>
      {children && <div class="row">{children}</div>}
    </div>
  );
}

export const Card = ({
  title,
  tools,
  children,
}: {
  title?: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}): JSX.Element => (
  <section class="card">
    {title && (
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
    )}
    {children}
  </section>
);

const TONE_ICONS = { good: "check", bad: "cross", warn: "warning", neutral: "minus" } as const;

export const Badge = ({ tone, icon, label }: { tone: Tone; icon?: IconName; label: string }): JSX.Element => (
  <span class={`badge ${tone}`}>
    <Icon name={icon ?? TONE_ICONS[tone]} />
    {label}
  </span>
);

export const Notice = ({
  tone,
  title,
  children,
  action,
}: {
  tone: Tone;
  title: string;
  children?: ComponentChildren;
  action?: ComponentChildren;
}): JSX.Element => (
  <div class={`notice ${tone}`}>
    <Icon name={tone === "good" ? "check" : tone === "neutral" ? "info" : "warning"} />
    <div>
      <b>{title}</b>
      {children && <p>{children}</p>}
    </div>
    {action}
  </div>
);

export const Empty = ({
  icon,
  title,
  text,
  children,
  level: Title = "h2",
}: {
  icon: IconName;
  title: string;
  text: string;
  children?: ComponentChildren;
  level?: "h1" | "h2";
}): JSX.Element => (
  <div class="empty">
    <Icon name={icon} />
    <Title>{title}</Title>
    <p class="muted">{text}</p>
    {children}
  </div>
);

/** Leaves out the facts that have no value. */
export const Facts = ({ facts, large }: { facts: Record<string, ComponentChildren>; large?: boolean }): JSX.Element => (
  <dl class={large ? "figures pad" : "facts pad"}>
    {Object.entries(facts).map(
      ([name, value]) =>
        value && (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ),
    )}
  </dl>
);

export const Time = ({ at, relative }: { at: string; relative?: boolean }): JSX.Element => (
  <time dateTime={at} title={fullTime(at)}>
    {(relative ? fromNow : moment)(at)}
  </time>
);

export const Tags = ({ names }: { names: string[] }): JSX.Element => (
  <span class="row tags">
    {names.map((name) => (
      <code key={name} class="tag">
        {name}
      </code>
    ))}
  </span>
);

export interface Column<T> {
  heading: string;
  /** Main and late columns share the spare width. On a phone each gets a line, the first and the last. */
  kind?: "main" | "late" | "short" | "medium" | "figure" | "medium end";
  cell: (row: T) => ComponentChildren;
}

/** A row with an id keeps its elements, and so the focus, when new rows arrive above it. */
export function Table<T extends object>({ rows, columns }: { rows: T[]; columns: Column<T>[] }): JSX.Element {
  return (
    <table>
      <thead>
        <tr>
          {columns.map(({ heading, kind }) => (
            <th key={heading} class={kind}>
              {heading}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, index) => (
          <tr key={"id" in row ? row.id : index}>
            {columns.map(({ heading, kind, cell }) => (
              <td key={heading} class={kind} data-heading={heading}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
