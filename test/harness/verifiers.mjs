// Reads one JSON question a line, and answers whether the verifier that it names accepts the request.
import { createPublicKey, verify } from "node:crypto";
import { createInterface } from "node:readline";

// Only a refusal counts as false: any other error ends the process.
function passes(refusal, check) {
  try {
    check();
    return true;
  } catch (error) {
    if (error.name === refusal || error.type === refusal) return false;
    throw error;
  }
}

const standard = (name) => async (secret, body, headers) => {
  const { Webhook } = await import(name);
  return passes("WebhookVerificationError", () => new Webhook(secret).verify(body, headers));
};

const verifiers = {
  standardwebhooks: standard("standardwebhooks"),
  svix: standard("svix"),

  async stripe(secret, body, headers) {
    const { default: Stripe } = await import("stripe");
    return passes("StripeSignatureVerificationError", () =>
      Stripe.webhooks.constructEvent(body, headers["stripe-signature"], secret));
  },

  async github(secret, body, headers) {
    const octokit = await import("@octokit/webhooks-methods");
    return octokit.verify(secret, body.toString(), headers["x-hub-signature-256"]);
  },

  ed25519(publicKey, body, headers) {
    const x = Buffer.from(publicKey.replace(/^whpk_/, ""), "base64").toString("base64url");
    const key = createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x }, format: "jwk" });
    const signed = Buffer.concat([Buffer.from(`${headers["webhook-id"]}.${headers["webhook-timestamp"]}.`), body]);
    return headers["webhook-signature"].split(" ").some(
      (signature) => signature.startsWith("v1a,") && verify(null, signed, key, Buffer.from(signature.slice(4), "base64")));
  },
};

const clock = Date.now;
for await (const line of createInterface({ input: process.stdin })) {
  const { verifier, secret, body, headers, now } = JSON.parse(line);
  Date.now = now ? () => now * 1000 : clock;
  console.log(JSON.stringify(await verifiers[verifier](secret, Buffer.from(body, "base64"), headers)));
}
