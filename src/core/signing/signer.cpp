#include "core/signing/signer.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <variant>

#include "core/encoding.h"
#include "core/refusal.h"
#include "core/signing/crypto.h"

namespace webhooks {
struct LoadedKey {
  std::string id;
  Micros expires_at;
  std::variant<MacKey, Ed25519Key> signer;
};

namespace {

using namespace std::string_view_literals;

// Headers that frame the request, concern one hop only, or are written here whatever the prefix.
constexpr std::array kReservedNames = {"connection"sv,
                                       "content-encoding"sv,
                                       "content-length"sv,
                                       "content-type"sv,
                                       "expect"sv,
                                       "host"sv,
                                       "http2-settings"sv,
                                       "keep-alive"sv,
                                       "stripe-signature"sv,
                                       "svix-id"sv,
                                       "svix-signature"sv,
                                       "svix-timestamp"sv,
                                       "te"sv,
                                       "trailer"sv,
                                       "transfer-encoding"sv,
                                       "upgrade"sv,
                                       "x-hub-signature-256"sv};
constexpr std::array kReservedEndings = {"-event-type"sv,       "-event-version"sv,  "-webhook-attempt-id"sv,
                                         "-webhook-id"sv,       "-webhook-key-id"sv, "-webhook-signature"sv,
                                         "-webhook-timestamp"sv};
constexpr std::size_t kLongestName = 255;
constexpr std::size_t kLongestValue = 8192;

bool is_user_agent(std::string_view name) { return lower_case(name) == "user-agent"; }

bool follows_standard(Scheme scheme) {
  return scheme == Scheme::kStandard || scheme == Scheme::kEd25519 || scheme == Scheme::kSvix;
}

// These schemes' headers hold one signature, so receivers change keys when the old one ends.
bool signs_once(Scheme scheme) { return scheme == Scheme::kKeyed || scheme == Scheme::kGithub; }

void append(std::string& out, Pieces pieces) {
  std::size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  out.resize(out.size() + size);
  char* next = out.data() + out.size() - size;
  for (const std::string_view piece : pieces) next = std::copy(piece.begin(), piece.end(), next);
}

constexpr std::string_view kEnd = "\0"sv;

}  // namespace

struct Signer::State {
  Scheme scheme;
  std::string prefix;  // with its hyphen
  std::string leading_headers;
  std::string custom_headers;
  std::vector<LoadedKey> keys;

  // Whether a custom header has the name of one of ours. Acme-Id is a valid custom header until the prefix
  // becomes Acme. From then on it is left out.
  [[nodiscard]] bool shadows(std::string_view line) const {
    const std::string name = lower_case(line.substr(0, line.find(':')));
    const std::string stem = lower_case(prefix);
    return follows_standard(scheme) && !stem.empty() &&
           (name == stem + "id" || name == stem + "timestamp" || name == stem + "signature");
  }

  // Writes the scheme's own headers, up to where the signatures go.
  void begin_signature(std::string& out, std::string_view id, std::string_view time) const {
    if (follows_standard(scheme)) {
      // Without a prefix, webhook-id is the Webhook-Id that every scheme sends.
      if (!prefix.empty()) append(out, {prefix, "Webhook-Id: ", id, kEnd});
      const std::string_view stem = prefix.empty() ? "webhook-"sv : prefix;
      append(out, {stem, "id: ", id, kEnd, stem, "timestamp: ", time, kEnd, stem, "signature:"});
      return;
    }
    append(out, {prefix, "Webhook-Id: ", id, kEnd});
    if (scheme == Scheme::kKeyed) {
      append(out, {prefix, "Webhook-Timestamp: ", time, kEnd, prefix, "Webhook-Signature: "});
    } else if (scheme == Scheme::kStripe) {
      append(out, {"Stripe-Signature: t=", time});
    } else {
      out += "X-Hub-Signature-256: ";
    }
  }

  void add_signature(std::string& out, LoadedKey& key, const Signable& message, std::string_view time) const {
    const auto mac = [&](Pieces pieces) { return std::get<MacKey>(key.signer).sign(pieces); };
    const std::string_view id = message.delivery_id;
    switch (scheme) {
      case Scheme::kStandard:
      case Scheme::kSvix:
        return append_base64(out += " v1,", view(mac({id, ".", time, ".", message.body})));
      case Scheme::kEd25519:
        return append_base64(out += " v1a,",
                             std::get<Ed25519Key>(key.signer).sign({id, ".", time, ".", message.body}));
      case Scheme::kKeyed:
        return append_hex(out += "v1=", view(mac({"v1.", time, ".", id, ".", message.body})));
      case Scheme::kStripe:
        return append_hex(out += ",v1=", view(mac({time, ".", message.body})));
      case Scheme::kGithub:
        return append_hex(out += "sha256=", view(mac({message.body})));
    }
  }
};

Signer::Signer(Scheme scheme, std::string_view header_prefix, const std::vector<SigningKey>& keys,
               std::string_view custom_headers, std::string_view content_type)
    : state_(std::make_unique<State>()) {
  if (keys.empty()) throw std::invalid_argument("a signer needs a key");
  state_->scheme = scheme;
  if (!header_prefix.empty()) append(state_->prefix, {header_prefix, "-"});

  state_->keys.reserve(keys.size());
  for (const SigningKey& key : keys) {
    const Micros expires_at = state_->keys.empty() ? kNever : key.expires_at;
    std::string material = key_material(scheme, key.secret);
    if (scheme == Scheme::kEd25519) {
      state_->keys.push_back({key.id, expires_at, Ed25519Key(std::move(material))});
    } else {
      state_->keys.push_back({key.id, expires_at, MacKey(std::move(material))});
    }
  }

  bool names_agent = false;
  while (!custom_headers.empty()) {
    const std::string_view line = take_until(custom_headers, '\n');
    if (!state_->shadows(line)) append(state_->custom_headers, {line, kEnd});
    names_agent |= is_user_agent(line.substr(0, line.find(':')));
  }
  append(state_->leading_headers, {"Content-Type: ", content_type, kEnd});
  if (!names_agent) append(state_->leading_headers, {"User-Agent: webhooks/" WEBHOOKS_VERSION, kEnd});
}

Signer::~Signer() = default;

std::string Signer::sign(std::string& headers, const Signable& message, Micros now) {
  std::vector<LoadedKey>& keys = state_->keys;
  const auto is_live = [now](const LoadedKey& key) { return now < key.expires_at; };
  // Every live key from `first` on signs. If the scheme has room for one signature only, that must be the
  // oldest live key, which the receiver is sure to have.
  const auto first = signs_once(state_->scheme) ? std::find_if(keys.rbegin(), keys.rend(), is_live).base() - 1
                                                : keys.begin();
  const std::string time = std::to_string(unix_seconds(now));

  headers += state_->leading_headers;
  state_->begin_signature(headers, message.delivery_id, time);
  const std::size_t signatures_start = headers.size();
  std::string key_ids;
  for (auto key = first; key != keys.end(); ++key) {
    if (!is_live(*key)) continue;
    state_->add_signature(headers, *key, message, time);
    if (key != first) key_ids += ',';
    key_ids += key->id;
  }

  const std::string_view prefix = state_->prefix;
  if (state_->scheme == Scheme::kSvix && lower_case(prefix) != "svix-") {
    const std::string signatures = headers.substr(signatures_start);
    append(headers, {kEnd, "svix-id: ", message.delivery_id, kEnd, "svix-timestamp: ", time, kEnd,
                     "svix-signature:", signatures});
  }
  append(headers, {kEnd, prefix, "Webhook-Key-Id: ", first->id, kEnd,         //
                   prefix, "Webhook-Attempt-Id: ", message.attempt_id, kEnd,  //
                   prefix, "Event-Type: ", message.event_type, kEnd,          //
                   prefix, "Event-Version: ", message.event_version, kEnd, state_->custom_headers});
  return key_ids;
}

void check_custom_header(std::string_view name, std::string_view value) {
  const auto in_token = [](char c) {
    return is_alphanumeric(c) || "!#$%&'*+-.^_`|~"sv.find(c) != std::string_view::npos;
  };
  // A malformed name is not quoted: it may be a whole line, value included.
  if (name.empty() || name.size() > kLongestName || !std::all_of(name.begin(), name.end(), in_token)) {
    throw Refusal("a header name must be an HTTP token of 1 to 255 characters",
                  "Use letters, digits and hyphens, without a space or colon.");
  }
  const std::string header = "header \"" + std::string(name) + "\"";

  std::string plain = lower_case(name);
  std::replace(plain.begin(), plain.end(), '_', '-');  // CGI and WSGI receivers cannot tell them apart
  const auto ends_name = [&](std::string_view ending) { return ("-" + plain).ends_with(ending); };
  if (plain.starts_with("proxy-") || is_user_agent(plain) != is_user_agent(name) ||
      std::count(kReservedNames.begin(), kReservedNames.end(), plain) > 0 ||
      std::any_of(kReservedEndings.begin(), kReservedEndings.end(), ends_name)) {
    throw Refusal(header + " is reserved",
                  "Hop-by-hop headers, and those that describe or sign the event, cannot be set.");
  }

  if (std::any_of(value.begin(), value.end(), is_control)) {
    throw Refusal("the value of " + header + " contains a control character",
                  "Remove line breaks and tabs, also from its end.");
  }
  if (trimmed(value).empty() || value.size() > kLongestValue) {
    throw Refusal("the value of " + header + " must have 1 to 8192 bytes",
                  "Leave a header out to remove it.");
  }
}

}  // namespace webhooks
