// The parts of the endpoint form that have a state or a request of their own.

import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { catalogue } from "../lib/api";
import { syntaxError } from "../lib/json";
import { useAnswer, useLoad } from "../lib/load";
import type { EventType } from "../lib/types";
import { Json } from "../ui/Code";
import { Choice, Field } from "../ui/Form";
import { Icon } from "../ui/Icon";
import { Await } from "../ui/Loading";
import { matching } from "./Catalogue";
import { useScope } from "./scope";
import { covers, useSample } from "./TestEvent";

interface Props<T> {
  value: T;
  onChange: (value: T) => void;
  error?: string;
}

const Problem = ({ error }: { error?: string }): JSX.Element | null =>
  error ? (
    <p class="small bad toned" role="alert" tabindex={-1} data-invalid>
      {error}
    </p>
  ) : null;

const groupOf = (type: string): string | null => (type.includes(".") ? `${type.replace(/\..*/, "")}.*` : null);

function ListedTypes({ types, value, onChange }: Props<string[]> & { types: EventType[] }): JSX.Element {
  const [search, setSearch] = useState("");
  // What the endpoint has but the catalogue lacks is offered too, or saving the form would drop it unseen.
  const [unlisted] = useState(() =>
    value.filter((pattern) => !types.some(({ name }) => pattern === name || pattern === groupOf(name))),
  );
  const choice = (pattern: string, note: string | null, inner = false): JSX.Element => {
    const implied = value.some((other) => other !== pattern && covers(other, pattern));
    const others = value.filter((other) => !covers(pattern, other));
    return (
      <Choice
        key={pattern}
        inner={inner}
        checked={implied || value.includes(pattern)}
        disabled={implied}
        onChange={(checked) => onChange(checked ? [...others, pattern] : others)}>
        <code>{pattern}</code> <span class="small muted">{note}</span>
      </Choice>
    );
  };
  return (
    <>
      {types.length > 12 && <Field label="Search event types" type="search" value={search} onChange={setSearch} />}
      <div class="choices">
        {unlisted.map((pattern) => choice(pattern, null))}
        {matching(types, search).flatMap(({ name, description, deprecated }, index, shown) => {
          const group = groupOf(name);
          return [
            group &&
              group !== groupOf(shown[index - 1]?.name ?? "") &&
              choice(group, "All of these, and any added later"),
            choice(name, `${deprecated ? "Deprecated. " : ""}${description?.split("\n")[0] ?? ""}`, group !== null),
          ];
        })}
      </div>
    </>
  );
}

function TypedTypes({ value, onChange }: Props<string[]>): JSX.Element {
  const [text, setText] = useState(value.join(", "));
  return (
    <Field
      label="Types"
      value={text}
      help="Separated by commas. invoice.* takes all that begin so."
      onChange={(typed) => {
        setText(typed);
        onChange(typed.split(/[\s,;]+/).filter(Boolean));
      }}
    />
  );
}

export function EventTypesField({ value, onChange, error }: Props<string[]>): JSX.Element {
  const types = useLoad(catalogue);
  const all = value.includes("*");
  const [chosen, setChosen] = useState(all ? [] : value);
  const choose = (patterns: string[]): void => {
    setChosen(patterns.filter((pattern) => pattern !== "*"));
    onChange(patterns);
  };
  return (
    <fieldset class="field">
      <legend>Event types</legend>
      <Choice checked={all} onChange={(checked) => onChange(checked ? ["*"] : chosen)}>
        All events, including types that are added later
      </Choice>
      {!all && (
        <Await loaded={types}>
          {(listed) =>
            listed.length > 0 ? (
              <ListedTypes types={listed} value={value} onChange={choose} />
            ) : (
              <TypedTypes value={value} onChange={choose} />
            )
          }
        </Await>
      )}
      <Problem error={error} />
    </fieldset>
  );
}

export interface Header {
  name: string;
  value: string;
  /** The name under which the server keeps a value that it does not show. */
  hiddenAs?: string;
}

/** Whether the row stands for a value that is saved, and stays as it is. */
export const isKept = ({ name, value, hiddenAs }: Header): boolean => name === hiddenAs && value === "";

export function HeadersField({ value: rows, onChange, error }: Props<Header[]>): JSX.Element {
  const input = (index: number, row: Header, part: "name" | "value", placeholder: string): JSX.Element => (
    <input
      aria-label={`Header ${index + 1} ${part}`}
      placeholder={placeholder}
      value={row[part]}
      autocomplete="off"
      autocapitalize="off"
      spellcheck={false}
      onInput={({ currentTarget }) => onChange(rows.with(index, { ...row, [part]: currentTarget.value }))}
    />
  );
  return (
    <>
      {rows.map((row, index) => (
        <div class="pair" key={index}>
          {input(index, row, "name", "Name")}
          {input(index, row, "value", isKept(row) ? "Saved, and hidden" : "Value")}
          <button
            type="button"
            class="icon-button"
            aria-label={`Remove header ${index + 1}`}
            onClick={() => onChange(rows.toSpliced(index, 1))}>
            <Icon name="cross" />
          </button>
        </div>
      ))}
      <Problem error={error} />
      <div>
        <button type="button" onClick={() => onChange([...rows, { name: "", value: "" }])}>
          <Icon name="plus" />
          Add header
        </button>
      </div>
    </>
  );
}

export function TemplateField({
  value,
  onChange,
  error,
  eventTypes,
}: Props<string> & { eventTypes: string[] }): JSX.Element {
  const { api } = useScope();
  const { type, field } = useSample("Preview with", eventTypes);
  const invalid = value.trim() ? syntaxError(value) : null;
  const preview = useAnswer(value.trim() && !invalid ? `${type} ${value}` : null, () => api.preview(value, type));
  return (
    <div class="halves">
      <Field
        label="Template"
        rows={10}
        value={value}
        onChange={onChange}
        error={invalid ?? preview.error?.message ?? error}
        placeholder={'{"text": "{{type}}: {{data.id}}"}'}
        help={
          <>
            JSON in whose strings <code>{"{{id}}"}</code>, <code>{"{{type}}"}</code>, <code>{"{{timestamp}}"}</code> and{" "}
            <code>{"{{data.items.0.name}}"}</code> stand for parts of the event.
          </>
        }
      />
      <div class="stack tight">
        {field}
        {preview.data ? (
          <Json json={preview.data.body} label="Preview" />
        ) : (
          <p class="code pad small muted">The body appears here as you type.</p>
        )}
      </div>
    </div>
  );
}
