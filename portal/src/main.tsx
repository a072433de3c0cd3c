import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Console } from "./console/Console";
import { Portal } from "./customer/Portal";
import { session } from "./lib/api";
import { onTokenRejected } from "./lib/http";
import { acceptLink, onTokenChange, setToken, token } from "./lib/link";
import { useLoad } from "./lib/load";
import { usePlace } from "./lib/router";
import { Shell } from "./Shell";
import "./style.css";
import { Field, submitting } from "./ui/Form";
import { Empty } from "./ui/Layout";
import { Await } from "./ui/Loading";
import { Toasts } from "./ui/Toast";

function Gate({ rejected }: { rejected: boolean }): JSX.Element {
  const [typed, setTyped] = useState("");
  // A whole link may be pasted too.
  const signIn = (): void => setToken(typed.trim().replace(/^.*[#&]token=|^bearer\s+|&.*$/gi, ""));
  return (
    <Shell>
      <div class="card gate">
        <Empty
          level="h1"
          icon={rejected ? "clock" : "lock"}
          title={rejected ? "This link has expired" : "A link is needed"}
          text={
            rejected
              ? "Links work for a short time only. Open the webhook settings in your account again for a new one."
              : "Open the webhook settings in your account to get here."
          }
        />
        {window === parent && (
          <details>
            <summary class="pad small muted">I have a token</summary>
            <form class="pad stack" onSubmit={submitting(signIn)}>
              <Field label="Token" type="password" required value={typed} onChange={setTyped} />
              <button class="primary">Sign in</button>
            </form>
          </details>
        )}
      </div>
    </Shell>
  );
}

function SignedIn(): JSX.Element {
  const loaded = useLoad(session);
  const { path } = usePlace();
  const place = path.join("/");
  useEffect(() => scrollTo(0, 0), [place]);
  if (!loaded.data)
    return (
      <Shell>
        <Await loaded={loaded} page>
          {() => null}
        </Await>
      </Shell>
    );
  const { appId, readOnly } = loaded.data;
  return appId === null ? (
    <Console path={path} writable={!readOnly} />
  ) : (
    <Portal appId={appId} base={[]} path={path} writable={!readOnly} />
  );
}

/** The key drops all that was shown under another token. */
function show(rejected = false): void {
  render(
    <>
      {token() && !rejected ? <SignedIn key={token()} /> : <Gate rejected={rejected} />}
      <Toasts />
    </>,
    document.body,
  );
}

acceptLink();
addEventListener("hashchange", acceptLink);
onTokenChange(show);
onTokenRejected((used) => {
  if (used !== token()) return;
  show(true);
  // The page that frames this one can then put a new link in its place. The message holds nothing else.
  parent.postMessage({ type: "webhooks.portal.expired" }, "*");
});
show();
