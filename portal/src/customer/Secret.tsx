import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { dayAndClock } from "../lib/format";
import { useAction } from "../lib/load";
import type { Endpoint } from "../lib/types";
import { Code, Id } from "../ui/Code";
import { Dialog, Field, Segments } from "../ui/Form";
import { Card } from "../ui/Layout";
import { Failure } from "../ui/Loading";
import { toast } from "../ui/Toast";
import { useScope } from "./scope";
import { snippets } from "./snippets";

const OVERLAPS: [string, string][] = [
  ["0", "At once"],
  ["3600", "In 1 hour"],
  ["86400", "In 24 hours"],
  ["604800", "In 7 days"],
];

function Rotate({ id, onRotated, onClose }: { id: string; onRotated: () => void; onClose: () => void }): JSX.Element {
  const { api } = useScope();
  const [overlap, setOverlap] = useState("86400");
  return (
    <Dialog
      title="Rotate the signing secret?"
      confirm="Rotate"
      danger={overlap === "0"}
      onClose={onClose}
      work={() => api.rotate(id, Number(overlap)).then(onRotated)}>
      <p>Your server must have the new secret before the old one ends, or it will refuse every event.</p>
      <Field label="The old secret ends" options={OVERLAPS} value={overlap} onChange={setOverlap} />
    </Dialog>
  );
}

function Verification({ endpoint }: { endpoint: Endpoint }): JSX.Element {
  const all = snippets(endpoint.scheme, endpoint.headerPrefix);
  const [language, setLanguage] = useState("Node.js");
  return (
    <Card
      title="Verify a request"
      tools={
        all.length > 1 && (
          <Segments label="Language" options={all.map((one) => one.language)} value={language} onChange={setLanguage} />
        )
      }>
      <Code text={all.find((one) => one.language === language)?.code ?? ""} label="Code" source />
    </Card>
  );
}

export function Secret({ endpoint }: { endpoint: Endpoint }): JSX.Element {
  const { api, writable } = useScope();
  const action = useAction();
  const [secret, setSecret] = useState<string | null>(null);
  const [rotating, setRotating] = useState(false);
  const { id, publicKey, oldSecretsUntil } = endpoint;
  const reveal = (): Promise<void> => api.secret(id).then(setSecret);
  const rotated = (): void => {
    toast("The secret has been rotated");
    setSecret(null);
    if (!publicKey) action.run(reveal);
  };
  return (
    <>
      <Card title={publicKey ? "Public key" : "Signing secret"}>
        <div class="pad stack tight">
          <p class="muted">Check each request's signature with it, so that nobody else can send you events.</p>
          <div class="row">
            {publicKey ? (
              <Id id={publicKey} what="public key" />
            ) : secret ? (
              <Id id={secret} what="secret" />
            ) : (
              <code role="img" aria-label="Hidden">
                {"•".repeat(32)}
              </code>
            )}
            {writable && (
              <span class="row push">
                {!publicKey && (
                  <button type="button" onClick={() => (secret ? setSecret(null) : action.run(reveal))}>
                    {secret ? "Hide" : "Reveal"}
                  </button>
                )}
                <button type="button" onClick={() => setRotating(true)}>
                  Rotate…
                </button>
              </span>
            )}
          </div>
          {oldSecretsUntil && <p class="small muted">An older one stays valid until {dayAndClock(oldSecretsUntil)}.</p>}
          <Failure error={action.error} />
        </div>
      </Card>
      <Verification endpoint={endpoint} />
      {rotating && <Rotate id={id} onRotated={rotated} onClose={() => setRotating(false)} />}
    </>
  );
}
