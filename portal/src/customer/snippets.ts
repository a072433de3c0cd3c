// Code that verifies a request, for each signature scheme.

export interface Snippet {
  language: string;
  code: string;
}

/** With the Standard Webhooks libraries. `prefix` begins the names of the three headers that the endpoint gets. */
const standard = (prefix: string): Snippet[] => [
  {
    language: "Node.js",
    code: `// npm install standardwebhooks
import { Webhook } from "standardwebhooks";

// body is the raw request body. Throws if the request is not genuine.
export function verify(body, headers) {
  return new Webhook(process.env.WEBHOOK_SECRET).verify(body, {
    "webhook-id": headers["${prefix}-id"],
    "webhook-timestamp": headers["${prefix}-timestamp"],
    "webhook-signature": headers["${prefix}-signature"],
  });
}`,
  },
  {
    language: "Python",
    code: `import base64, hmac, os, time

# body is the raw request body, as bytes. Raises if the request is not genuine.
def verify(body, headers):
    key = base64.b64decode(os.environ["WEBHOOK_SECRET"].removeprefix("whsec_"))
    timestamp = headers["${prefix}-timestamp"]
    signed = f"{headers['${prefix}-id']}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
    offered = headers["${prefix}-signature"].encode().split()
    if abs(time.time() - int(timestamp)) > 300 or not any(hmac.compare_digest(expected, s) for s in offered):
        raise ValueError("invalid signature")`,
  },
  {
    language: "Go",
    code: `// body is the raw request body.
func verify(body []byte, headers http.Header) bool {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(os.Getenv("WEBHOOK_SECRET"), "whsec_"))
	timestamp := headers.Get("${prefix}-timestamp")
	seconds, _ := strconv.ParseInt(timestamp, 10, 64)
	if err != nil || len(key) == 0 || time.Since(time.Unix(seconds, 0)).Abs() > 5*time.Minute {
		return false
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s.%s.%s", headers.Get("${prefix}-id"), timestamp, body)
	expected := []byte("v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	for _, offered := range strings.Fields(headers.Get("${prefix}-signature")) {
		if hmac.Equal(expected, []byte(offered)) {
			return true
		}
	}
	return false
}`,
  },
  {
    language: "Ruby",
    code: `require "openssl"

# body is the raw request body.
def verify(body, headers)
  key = ENV.fetch("WEBHOOK_SECRET").delete_prefix("whsec_").unpack1("m")
  timestamp = headers["${prefix}-timestamp"]
  signed = "#{headers["${prefix}-id"]}.#{timestamp}.#{body}"
  expected = "v1," + [OpenSSL::HMAC.digest("SHA256", key, signed)].pack("m0")
  (Time.now.to_i - timestamp.to_i).abs <= 300 &&
    headers["${prefix}-signature"].to_s.split.any? { |s| OpenSSL.secure_compare(expected, s) }
end`,
  },
  {
    language: "PHP",
    code: `// $body is the raw request body, and the names in $headers are in lower case.
function verify(string $body, array $headers): bool {
    $secret = getenv('WEBHOOK_SECRET') ?: throw new Exception('WEBHOOK_SECRET is not set');
    $key = base64_decode(substr($secret, strlen('whsec_')));
    $timestamp = $headers['${prefix}-timestamp'] ?? '';
    $signed = ($headers['${prefix}-id'] ?? '') . ".$timestamp.$body";
    $expected = 'v1,' . base64_encode(hash_hmac('sha256', $signed, $key, true));
    $offered = explode(' ', $headers['${prefix}-signature'] ?? '');
    return abs(time() - (int) $timestamp) <= 300
        && array_filter($offered, fn($s) => hash_equals($expected, $s));
}`,
  },
  {
    language: "Java",
    code: `// body is the raw request body, and the names in headers are in lower case.
static boolean verify(byte[] body, Map<String, String> headers) throws Exception {
    byte[] key = Base64.getDecoder().decode(System.getenv("WEBHOOK_SECRET").substring("whsec_".length()));
    String timestamp = headers.get("${prefix}-timestamp");
    Mac mac = Mac.getInstance("HmacSHA256");
    mac.init(new SecretKeySpec(key, "HmacSHA256"));
    mac.update((headers.get("${prefix}-id") + "." + timestamp + ".").getBytes());
    byte[] expected = ("v1," + Base64.getEncoder().encodeToString(mac.doFinal(body))).getBytes();
    return Math.abs(Instant.now().getEpochSecond() - Long.parseLong(timestamp)) <= 300
        && Arrays.stream(headers.get("${prefix}-signature").split(" "))
                 .anyMatch(s -> MessageDigest.isEqual(expected, s.getBytes()));
}`,
  },
];

const node = (imports: string, body: string): Snippet[] => [
  {
    language: "Node.js",
    code: `import ${imports};

// body is the raw request body, as a string. Throws if the request is not genuine.
export async function verify(body, headers) {
${body}
}`,
  },
];

export function snippets(scheme: string, headerPrefix: string | null): Snippet[] {
  const prefix = headerPrefix?.toLowerCase() ?? "webhook";
  const keyed = headerPrefix ? `${prefix}-webhook` : prefix;
  const refuse = `  if (!valid || !(Math.abs(Date.now() / 1000 - timestamp) <= 300)) throw new Error("invalid signature");`;
  switch (scheme) {
    case "stripe":
      return node(
        `Stripe from "stripe"`,
        `  Stripe.webhooks.signature.verifyHeader(body, headers["stripe-signature"], process.env.WEBHOOK_SECRET, 300);`,
      );
    case "github":
      return node(
        `* as github from "@octokit/webhooks-methods"`,
        `  const valid = await github.verify(process.env.WEBHOOK_SECRET, body, headers["x-hub-signature-256"]);
  if (!valid) throw new Error("invalid signature");`,
      );
    case "keyed":
      return node(
        `crypto from "node:crypto"`,
        `  const timestamp = headers["${keyed}-timestamp"];
  const expected = crypto.createHmac("sha256", Buffer.from(process.env.WEBHOOK_SECRET, "base64"))
    .update(\`v1.\${timestamp}.\${headers["${keyed}-id"]}.\${body}\`).digest();
  const valid = crypto.timingSafeEqual(expected, Buffer.from(headers["${keyed}-signature"].slice(3), "hex"));
${refuse}`,
      );
    case "ed25519":
      return node(
        `crypto from "node:crypto"`,
        `  const timestamp = headers["${prefix}-timestamp"];
  const x = Buffer.from(process.env.WEBHOOK_PUBLIC_KEY.slice("whpk_".length), "base64").toString("base64url");
  const key = crypto.createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  const signed = Buffer.from(\`\${headers["${prefix}-id"]}.\${timestamp}.\${body}\`);
  const valid = headers["${prefix}-signature"].split(" ")
    .some((s) => crypto.verify(null, signed, key, Buffer.from(s.slice("v1a,".length), "base64")));
${refuse}`,
      );
    default:
      return standard(prefix);
  }
}
