import type { ComponentChildren, JSX } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { fromLocalInput, toLocalInput } from "../lib/format";
import { type Action, useAction } from "../lib/load";
import { go, href, usePlace } from "../lib/router";
import { Failure } from "./Loading";

interface FieldProps {
  label: string;
  value: string;
  onChange: (value: string) => void;
  help?: ComponentChildren;
  error?: string | null;
  /** Makes it a select, of values and their labels. */
  options?: [value: string, label: string][];
  /** Makes it a text area. */
  rows?: number;
  type?: "text" | "password" | "datetime-local" | "search";
  inputMode?: "url" | "numeric";
  placeholder?: string;
  required?: boolean;
  disabled?: boolean;
  list?: string;
}

export function Field({ label, onChange, help, error, options, rows, type, list, ...rest }: FieldProps): JSX.Element {
  const id = useId();
  const shared = {
    ...rest,
    id,
    spellcheck: false,
    "aria-invalid": Boolean(error),
    "aria-describedby": `${id}-note`,
    onInput: (event: { currentTarget: { value: string } }) => onChange(event.currentTarget.value),
  };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {options ? (
        <select {...shared}>
          {options.map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      ) : rows ? (
        <textarea {...shared} rows={rows} />
      ) : (
        <input
          {...shared}
          {...{ type, list }}
          autocapitalize="off"
          autocomplete={type === "password" ? "new-password" : "off"}
        />
      )}
      <p
        id={`${id}-note`}
        class={error ? "small bad toned" : "small muted"}
        aria-live="polite"
        hidden={!error && !help}>
        {error || help}
      </p>
    </div>
  );
}

export const Choice = ({
  checked,
  onChange,
  inner,
  disabled,
  children,
}: {
  checked: boolean;
  onChange: (checked: boolean) => void;
  inner?: boolean;
  disabled?: boolean;
  children: ComponentChildren;
}): JSX.Element => (
  <label class={inner ? "choice inner" : "choice"}>
    <input
      type="checkbox"
      checked={checked}
      disabled={disabled}
      onChange={(event) => onChange(event.currentTarget.checked)}
    />
    <span>{children}</span>
  </label>
);

export function Segments<T extends string>({
  label,
  options,
  value,
  onChange,
}: {
  label: string;
  options: readonly T[];
  value: T;
  onChange: (value: T) => void;
}): JSX.Element {
  return (
    <div class="segments" role="group" aria-label={label}>
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {option}
        </button>
      ))}
    </div>
  );
}

export const submitting =
  (submit: () => void) =>
  (event: Event): void => {
    event.preventDefault();
    submit();
  };

/** A busy button is not disabled, as that would take the keyboard's focus from it. */
export const ActionButton = ({
  action,
  work,
  primary,
  children,
}: {
  action: Action;
  work: () => Promise<unknown>;
  primary?: boolean;
  children: ComponentChildren;
}): JSX.Element => (
  <button
    type="button"
    class={primary ? "primary" : undefined}
    aria-disabled={action.busy}
    onClick={() => action.run(work)}>
    {children}
  </button>
);

interface DialogProps {
  title: string;
  confirm: string;
  /** Null while there is nothing to confirm. */
  work: (() => Promise<unknown>) | null;
  onClose: () => void;
  danger?: boolean;
  children: ComponentChildren;
}

/** Asks before an action, and closes once that has succeeded. */
export function Dialog({ title, confirm, work, onClose, danger, children }: DialogProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const action = useAction();
  const close = (): void => dialog.current?.close();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form class="stack" onSubmit={submitting(() => work && action.run(() => work().then(close)))}>
        <h2>{title}</h2>
        {children}
        <Failure error={action.error} />
        <div class="row more">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button class={danger ? "primary danger" : "primary"} disabled={!work} aria-disabled={action.busy}>
            {confirm}
          </button>
        </div>
      </form>
    </dialog>
  );
}

export type FilterProps = Pick<FieldProps, "label" | "options" | "type" | "placeholder" | "list"> & { name: string };

/** A field whose value lives in the page's address. Typing changes the address once it rests. */
export function Filter({ name, ...field }: FilterProps): JSX.Element {
  const { path, query } = usePlace();
  const isTime = field.type === "datetime-local";
  const inForce = query.get(name) ?? "";
  const [typed, setTyped] = useState<string | null>(null);
  const wanted = typed === null ? inForce : isTime ? fromLocalInput(typed) : typed.trim();
  const target = wanted === inForce ? null : href(path, { ...Object.fromEntries(query), [name]: wanted, after: null });
  const delay = field.options ? 0 : 300;
  useEffect(() => {
    const timer = setTimeout(() => target && go(target, { replace: true }), delay);
    return () => clearTimeout(timer);
  }, [target, delay]);
  useLayoutEffect(() => setTyped(null), [inForce]);
  return <Field {...field} value={typed ?? (isTime ? toLocalInput(inForce) : inForce)} onChange={setTyped} />;
}
