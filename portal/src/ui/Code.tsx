import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { number } from "../lib/format";
import { beginning } from "../lib/json";
import { Icon } from "./Icon";
import { toast } from "./Toast";

// A browser takes seconds to lay out megabytes of text. A download has all of it.
const SHOWN_AT_FIRST = 8_000;
const SHOWN_AT_MOST = 64_000;

export function CopyButton({ text, what }: { text: string; what: string }): JSX.Element {
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text);
      toast("Copied");
    } catch {
      toast("The browser does not allow copying here. Select the text instead.");
    }
  };
  return (
    <button type="button" class="icon-button" aria-label={`Copy ${what}`} title="Copy" onClick={() => void copy()}>
      <Icon name="copy" />
    </button>
  );
}

export const Id = ({ id, what }: { id: string; what: string }): JSX.Element => (
  <span class="id">
    <code>{id}</code>
    <CopyButton text={id} what={what} />
  </span>
);

function download(json: string, name: string): void {
  const url = URL.createObjectURL(new Blob([json], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href: url, download: `${name}.json` }).click();
  URL.revokeObjectURL(url);
}

interface CodeProps {
  text: string;
  label: string;
  /** A program's lines scroll. Other text wraps. */
  source?: boolean;
  children?: JSX.Element[];
}

export const Code = ({ text, label, source, children }: CodeProps): JSX.Element => (
  <div class={source ? "code source" : "code"}>
    <pre tabindex={0} role="group" aria-label={label}>
      {children ?? text}
    </pre>
    <CopyButton text={text} what={label.toLowerCase()} />
  </div>
);

/** Indents and colours JSON text. Copying and downloading give the text as it came. */
export function Json({ json, label }: { json: string; label: string }): JSX.Element {
  const [limit, setLimit] = useState(SHOWN_AT_FIRST);
  const { spans, complete } = useMemo(() => {
    const { tokens, complete } = beginning(json, limit);
    return {
      spans: tokens.map(({ kind, text }, index) => (
        <span key={index} class={kind}>
          {text}
        </span>
      )),
      complete,
    };
  }, [json, limit]);
  return (
    <>
      <Code text={json} label={label}>
        {spans}
      </Code>
      {!complete && (
        <div class="row more">
          <span class="muted">This is the start of {number(json.length)} characters.</span>
          {limit < SHOWN_AT_MOST && (
            <button type="button" onClick={() => setLimit(SHOWN_AT_MOST)}>
              Show more
            </button>
          )}
          <button type="button" onClick={() => download(json, label.toLowerCase())}>
            Download
          </button>
        </div>
      )}
    </>
  );
}
