import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { catalogue, eventType } from "../lib/api";
import { indented, syntaxError } from "../lib/json";
import { useAction, useLoad } from "../lib/load";
import { Field, submitting } from "../ui/Form";
import { Icon } from "../ui/Icon";
import { Card } from "../ui/Layout";
import { Await, Failure } from "../ui/Loading";
import { Outcome, whilePending } from "./DeliveryPage";
import { useScope } from "./scope";

const TEST_TYPE = "webhooks.test";

interface Sample {
  type: string;
  example: string | undefined; // undefined while it loads
  field: JSX.Element;
}

/** Lets the user choose a type from the catalogue. It starts at the first that one of the patterns names. */
export function useSample(label: string, patterns: string[]): Sample {
  const names = useLoad(catalogue).data?.map(({ name }) => name);
  const [chosen, setChosen] = useState<string | null>(null);
  const type = chosen ?? names?.find((name) => patterns.some((pattern) => covers(pattern, name))) ?? TEST_TYPE;
  const listed = useLoad(type === TEST_TYPE ? null : eventType(type));
  const loading = !names || (type !== TEST_TYPE && !listed.data && !listed.error);
  const options = [...(names ?? []), TEST_TYPE].map((name): [string, string] => [name, name]);
  return {
    type,
    example: loading ? undefined : (listed.data?.example ?? "{}"),
    field: <Field label={label} options={options} value={type} onChange={setChosen} />,
  };
}

export const covers = (pattern: string, type: string): boolean =>
  pattern.endsWith("*") ? type.startsWith(pattern.slice(0, -1)) : pattern === type;

export function TestEvent({ id, eventTypes }: { id: string; eventTypes: string[] }): JSX.Element {
  const { api, link } = useScope();
  const action = useAction();
  const { type, example, field } = useSample("Event type", eventTypes);
  const [edits, setEdits] = useState(new Map<string, string>());
  const [deliveryId, setDeliveryId] = useState<string | null>(null);
  const result = useLoad(deliveryId ? api.delivery(deliveryId) : null, whilePending);
  const payload = edits.get(type) ?? indented(example ?? "{}");
  const error = syntaxError(payload);
  const send = (): void => action.run(async () => setDeliveryId(await api.sendTest(id, type, payload)));
  return (
    <Card title="Send a test event">
      <form class="pad stack" onSubmit={submitting(send)}>
        {field}
        <Field
          label="Payload"
          rows={7}
          value={payload}
          disabled={example === undefined}
          error={error}
          onChange={(text) => setEdits(new Map(edits).set(type, text))}
        />
        <div class="row">
          <button class="primary" disabled={error !== null || example === undefined} aria-disabled={action.busy}>
            <Icon name="send" />
            Send test
          </button>
          <span class="small muted">It goes to this endpoint alone, and is not retried.</span>
        </div>
        <Failure error={action.error} />
        <div role="status" hidden={!deliveryId}>
          {deliveryId && (
            <Await loaded={result}>
              {(delivery) => (
                <Outcome
                  delivery={delivery}
                  action={
                    <a class="button" href={link(["deliveries", delivery.id])}>
                      View delivery
                    </a>
                  }
                />
              )}
            </Await>
          )}
        </div>
      </form>
    </Card>
  );
}
