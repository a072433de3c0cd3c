import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";

let show: ((message: { text: string }) => void) | undefined;

/** Confirms an action briefly, also to a screen reader. */
export const toast = (text: string): void => show?.({ text });

export function Toasts(): JSX.Element {
  const [message, setMessage] = useState<{ text: string } | null>(null);
  show = setMessage;
  useEffect(() => {
    const timer = setTimeout(() => setMessage(null), 5000);
    return () => clearTimeout(timer);
  }, [message]);
  return <div role="status">{message && <p class="toast">{message.text}</p>}</div>;
}
