// The dialogs that send again what an endpoint has missed.

import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { counted, fromLocalInput, toLocalInput } from "../lib/format";
import { useAnswer } from "../lib/load";
import type { Endpoint } from "../lib/types";
import { Choice, Dialog, Field } from "../ui/Form";
import { Failure } from "../ui/Loading";
import { toast } from "../ui/Toast";
import { useScope } from "./scope";

export const deliveries = (count: number): string => counted(count, "delivery", "deliveries");

interface ReplayProps {
  title: string;
  /** Changes with what is selected, and is null while nothing is. */
  selection: string | null;
  replay: (dryRun: boolean) => Promise<number>;
  onClose: () => void;
  children: ComponentChildren;
}

/** Counts first, and offers to send only once it has a count. */
export function ReplayDialog({ title, selection, replay, onClose, children }: ReplayProps): JSX.Element {
  const { data: count, error } = useAnswer(selection, () => replay(true));
  return (
    <Dialog
      title={title}
      confirm={count ? `Resend ${deliveries(count)}` : "Resend"}
      onClose={onClose}
      work={count ? () => replay(false).then((queued) => toast(`Queued ${deliveries(queued)}`)) : null}>
      {children}
      <Failure error={error} />
      {!error && selection !== null && (
        <p role="status">
          <b>
            {count === undefined
              ? "Counting…"
              : count
                ? `${deliveries(count)} will be sent again.`
                : "There is nothing to send."}
          </b>
        </p>
      )}
    </Dialog>
  );
}

export function Recover({ id, onClose }: { id: string; onClose: () => void }): JSX.Element {
  const { api } = useScope();
  const [typed, setTyped] = useState(() => toLocalInput(new Date(Date.now() - 7 * 86400_000).toISOString()));
  const since = fromLocalInput(typed);
  return (
    <ReplayDialog
      title="Resend failed deliveries"
      selection={since || null}
      onClose={onClose}
      replay={(dryRun) => api.replay(id, since, dryRun)}>
      <p>They keep their ids, so your server can tell an event that it has already handled.</p>
      <Field label="Events since" type="datetime-local" required value={typed} onChange={setTyped} />
    </ReplayDialog>
  );
}

export function Enable({ endpoint, onClose }: { endpoint: Endpoint; onClose: () => void }): JSX.Element {
  const { api } = useScope();
  const [replay, setReplay] = useState(true);
  return (
    <Dialog
      title="Enable this endpoint?"
      confirm="Enable"
      onClose={onClose}
      work={() => api.resume(endpoint.id, replay).then(() => toast("The endpoint is enabled"))}>
      <p>
        Fix the cause first, or it will be disabled again.
        {endpoint.pending > 0 && ` The ${deliveries(endpoint.pending)} that waited meanwhile will be sent.`}
      </p>
      <Choice checked={replay} onChange={setReplay}>
        Also resend what has failed since it last worked
      </Choice>
    </Dialog>
  );
}
