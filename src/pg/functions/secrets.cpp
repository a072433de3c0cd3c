// Sealing signing keys, headers, OAuth2 credentials and sources' connection strings. Only _open hands back
// what was sealed.

#include <openssl/crypto.h>

#include "core/encoding.h"
#include "core/oauth/protocol.h"
#include "core/pasted.h"
#include "core/refusal.h"
#include "core/signing/secret.h"
#include "core/signing/signer.h"
#include "pg/pipeline/keyring_reading.h"
#include "pg/support/conninfo.h"
#include "pg/support/datum.h"
#include "pg/support/value_error.h"

namespace webhooks::pg {

namespace {

constexpr std::size_t kMaxHeaders = 32;
constexpr std::size_t kMaxHeaderBytes = 16384;

// The arguments (sealed, subscription_id, key_id) name a key, or the headers with a null key_id, or the
// OAuth2 credentials with an empty one.
std::string context_of(FunctionCallInfo fcinfo) {
  const std::string_view id = text_at(fcinfo, 1);
  if (PG_ARGISNULL(2)) return headers_context(id);
  return text_at(fcinfo, 2).empty() ? oauth_context(id) : secret_context(id, text_at(fcinfo, 2));
}

// Another backend may have sealed it under a master key that this one has not yet read.
std::optional<std::string> open(std::string_view sealed, std::string_view context) {
  auto plain = current_keyring().open(sealed, context);
  return plain ? plain : current_keyring(true).open(sealed, context);
}

// Under the first master key. Null if no master key opens it.
Datum resealed(FunctionCallInfo fcinfo, std::string_view sealed, std::string_view context) {
  const Keyring keyring = current_keyring();
  const auto plain = keyring.open(sealed, context);
  if (!plain) PG_RETURN_NULL();
  return to_value(keyring.seal(*plain, context)).datum;
}

std::string header_lines(const std::vector<std::string_view>& names,
                         const std::vector<std::string_view>& values) {
  if (names.size() > kMaxHeaders) {
    throw Refusal("a subscription has at most " + std::to_string(kMaxHeaders) + " headers", "Send fewer.");
  }
  std::set<std::string> seen;
  std::string lines;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string_view value = to_utf8(values.at(i));
    check_custom_header(names[i], value);
    if (!seen.insert(lower_case(names[i])).second) {
      throw Refusal("header \"" + std::string(names[i]) + "\" is given twice", "Header names ignore case.");
    }
    lines.append(names[i]).append(": ").append(value).append("\n");
  }
  if (lines.size() > kMaxHeaderBytes) {
    throw Refusal("the headers take more than " + std::to_string(kMaxHeaderBytes) + " bytes",
                  "Shorten them.");
  }
  return lines;
}

// The messages never quote the value.
std::string credential(const std::string& name, std::string_view given, bool required = true) {
  return checking({name}, [&] {
    const std::string_view value = trim_pasted(to_utf8(given));
    if (required && value.empty()) throw Refusal(name + " must not be empty", "Give it a value.");
    if (std::ranges::any_of(value, is_control) || has_invisible_character(value)) {
      throw Refusal(name + " contains a line break or an invisible character",
                    "Copy it again as plain text.");
    }
    if (is_quoted(value)) throw Refusal(name + " is in quotation marks", "Leave them out.");
    return std::string(value);
  });
}

// A server drops a scope that it does not know and still issues a token, so these slips would go unnoticed.
std::string scope(std::string_view given) {
  std::string value = credential("scope", given, false);
  checking({"scope"}, [&] {
    // RFC 6749 forbids these.
    const auto is_forbidden = [](unsigned char c) { return c == '"' || c == '\\' || c > '~'; };
    if (std::ranges::any_of(value, is_forbidden) || (value + ' ').find(", ") != std::string::npos) {
      throw Refusal("scope must be plain ASCII names, without quotation marks or a comma after each",
                    "Separate them with spaces, as in 'hooks:write hooks:read'.");
    }
  });
  return value;
}

}  // namespace

WEBHOOKS_FUNCTION(scheme) {
  return to_value(scheme_name(checking({"scheme"}, [&] { return parse_scheme(text_at(fcinfo, 0)); }))).datum;
}

WEBHOOKS_FUNCTION(seal_key) {
  const Scheme scheme = parse_scheme(text_at(fcinfo, 0));
  const bool supplied = !PG_ARGISNULL(3);
  const std::string secret =
      supplied ? checking({"secret"}, [&] { return clean_secret(scheme, to_utf8(text_at(fcinfo, 3))); })
               : new_secret(scheme);
  const std::string sealed = current_keyring().seal(secret, context_of(fcinfo));
  const std::string readable = scheme == Scheme::kEd25519 ? public_key(secret) : "";
  // A supplied secret goes back in the database's encoding.
  const std::string_view shown =
      call([&] { return pg_any_to_server(secret.c_str(), static_cast<int>(secret.size()), PG_UTF8); });
  return record(fcinfo, {to_value(shown), to_value(sealed), to_value(unless_empty(readable))});
}

WEBHOOKS_FUNCTION(holds_secret) {
  const auto stored = open(text_at(fcinfo, 0), context_of(fcinfo));
  if (!stored) PG_RETURN_NULL();
  const std::string_view given = to_utf8(text_at(fcinfo, 3));
  return BoolGetDatum(stored->size() == given.size() &&
                      CRYPTO_memcmp(stored->data(), given.data(), given.size()) == 0);
}

WEBHOOKS_FUNCTION(seal_headers) {
  using Texts = std::vector<std::string_view>;
  const std::string lines = checking(
      {"headers"}, [&] { return header_lines(argument<Texts>(fcinfo, 1), argument<Texts>(fcinfo, 2)); });
  return to_value(current_keyring().seal(lines, headers_context(text_at(fcinfo, 0)))).datum;
}

WEBHOOKS_FUNCTION(seal_oauth) {
  const OAuthClient client{std::string(text_at(fcinfo, 1)), credential("client_id", text_at(fcinfo, 2)),
                           credential("client_secret", text_at(fcinfo, 3)), scope(text_at(fcinfo, 4)),
                           std::string(text_at(fcinfo, 5))};
  return to_value(current_keyring().seal(client.pack(), oauth_context(text_at(fcinfo, 0)))).datum;
}

WEBHOOKS_FUNCTION(seal) {
  return to_value(current_keyring().seal(to_utf8(text_at(fcinfo, 0)), context_of(fcinfo))).datum;
}

WEBHOOKS_FUNCTION(open) {
  const auto plain = PG_ARGISNULL(0) ? std::nullopt : open(text_at(fcinfo, 0), context_of(fcinfo));
  if (!plain) PG_RETURN_NULL();
  return to_value(*plain).datum;
}

WEBHOOKS_FUNCTION(seal_conninfo) {
  const std::string_view text = to_utf8(text_at(fcinfo, 1));
  checking({"conninfo"}, [&] { return Conninfo(text); });
  return to_value(current_keyring().seal(text, source_context(text_at(fcinfo, 0)))).datum;
}

WEBHOOKS_FUNCTION(reseal) { return resealed(fcinfo, text_at(fcinfo, 0), context_of(fcinfo)); }

WEBHOOKS_FUNCTION(reseal_conninfo) {
  return resealed(fcinfo, text_at(fcinfo, 1), source_context(text_at(fcinfo, 0)));
}

WEBHOOKS_FUNCTION(master_key_id) { return to_value(Keyring::key_id_of(text_at(fcinfo, 0))).datum; }

WEBHOOKS_FUNCTION(first_master_key_id) { return to_value(current_keyring(true).first_key_id()).datum; }

}  // namespace webhooks::pg
