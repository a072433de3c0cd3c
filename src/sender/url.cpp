#include "sender/url.h"

#include <curl/curl.h>
#include <idn2.h>

#include <algorithm>
#include <cctype>

#include "core/encoding.h"
#include "core/messages.h"
#include "core/pasted.h"
#include "core/refusal.h"
#include "sender/loop.h"

namespace webhooks::sender {
namespace {

constexpr std::size_t kMaxHostSize = 253;
constexpr std::size_t kMaxLabelSize = 63;
constexpr const char* kExample = "Write it like https://hooks.example.com/in.";

bool contains(std::string_view text, char c) { return text.find(c) != std::string_view::npos; }
bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }

void check_size(std::string_view url) {
  if (url.size() > kMaxUrlSize) throw url_too_long();
}

// URL parsers disagree about these characters, so a URL with one could mean two things. libcurl would
// silently drop or rewrite some, which is why they are checked first.
void check_characters(std::string_view url) {
  if (contains(url, ' '))
    throw Refusal("the URL contains a space, which must be written as %20", "Remove it, or encode it.");
  if (std::ranges::any_of(url, is_control)) {
    throw Refusal("the URL contains a control character, such as a line break",
                  "Remove line breaks and tabs.");
  }
  if (contains(url, '\\'))
    throw Refusal("the URL contains a backslash, which must be written as %5C", "Use slashes in the path.");
  if (contains(url, '#')) {
    throw Refusal("the URL has a fragment after #, which is never sent", "Remove it, or write # as %23.");
  }
}

void append_percent_encoded(std::string& out, char c) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  const auto byte = static_cast<unsigned char>(c);
  out += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
}

std::string escape_unprintable(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c > ' ' && c <= '~') {
      escaped += c;
    } else {
      append_percent_encoded(escaped, c);
    }
  }
  return escaped;
}

bool starts_with_escape(std::string_view text) {
  const auto is_hex = [](unsigned char c) { return std::isxdigit(c) != 0; };
  return text.size() >= 3 && text[0] == '%' && is_hex(text[1]) && is_hex(text[2]);
}

Refusal bad_host() { return {"the URL's host is not a valid name or address", kExample}; }
Refusal bad_port() { return {"the URL's port is not a number from 1 to 65535", kExample}; }
Refusal numeric_host() {
  return {"the URL has a numeric host in another form than four plain decimal numbers",
          "Write an IPv4 address as four decimal numbers without leading zeros."};
}

std::optional<Address> literal_address(const std::string& host) {
  return Address::parse((host.starts_with('[') ? host.substr(1, host.size() - 2) : host).c_str());
}

// libcurl's own conversion depends on the locale.
std::string to_punycode(const std::string& host) {
  char* converted = nullptr;
  if (idn2_to_ascii_8z(host.c_str(), &converted, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) != IDN2_OK) {
    throw Refusal("the URL's host is not a valid international name", kExample);
  }
  return Owned<char, idn2_free>(converted).get();
}

void check_name(std::string_view name) {
  if (name.size() > kMaxHostSize ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string_view::npos) {
    throw bad_host();
  }
  std::string_view label;
  for (std::size_t start = 0; start <= name.size(); start += label.size() + 1) {
    label = name.substr(start, name.find('.', start) - start);
    if (label.empty() || label.size() > kMaxLabelSize) throw bad_host();
  }
  // As in browsers, a name whose last label is a number is an address.
  const bool hex = label.starts_with("0x");
  if (label.find_first_not_of(hex ? "0123456789abcdef" : "0123456789", hex ? 2 : 0) ==
      std::string_view::npos) {
    throw numeric_host();
  }
}

class Parts {
 public:
  explicit Parts(const std::string& url) {
    switch (curl_url_set(handle_.get(), CURLUPART_URL, url.c_str(), 0)) {
      case CURLUE_OK:
        return;
      case CURLUE_BAD_PORT_NUMBER:
        throw bad_port();
      default:
        throw bad_host();
    }
  }

  bool set(CURLUPart part, const char* text) {
    return curl_url_set(handle_.get(), part, text, 0) == CURLUE_OK;
  }

  [[nodiscard]] std::string get(CURLUPart part, unsigned flags = 0) const {
    char* text = nullptr;
    if (curl_url_get(handle_.get(), part, &text, flags) != CURLUE_OK) return "";
    return Owned<char, curl_free>(text).get();
  }

  [[nodiscard]] std::uint16_t port() const {
    const int port = std::stoi(get(CURLUPART_PORT, CURLU_DEFAULT_PORT));
    if (port == 0) throw bad_port();
    return static_cast<std::uint16_t>(port);
  }

  [[nodiscard]] std::string host() const {
    std::string host = get(CURLUPART_HOST);
    if (host.starts_with('[')) {
      const auto address = literal_address(host);
      if (!address) throw bad_host();
      return address->is_ipv4() ? "[::ffff:" + address->host() + "]" : address->host();
    }
    host = lower_case(std::ranges::all_of(host, is_ascii) ? host : to_punycode(host));
    if (host.ends_with('.')) host.pop_back();
    if (!literal_address(host)) check_name(host);
    return host;
  }

 private:
  Owned<CURLU, curl_url_cleanup> handle_{allocated(curl_url())};
};

}  // namespace

void append_encoded(std::string& out, std::string_view path) {
  bool in_query = false;
  for (; !path.empty(); path.remove_prefix(1)) {
    const char c = path.front();
    in_query = in_query || c == '?';
    // RFC 3986 forbids brackets in a query too, but browsers send them and servers expect a[]=1.
    if (is_alphanumeric(c) || contains("/-._~!$&'()*+,;=:@?", c) || starts_with_escape(path) ||
        (in_query && contains("[]", c))) {
      out += c;
    } else {
      append_percent_encoded(out, c);
    }
  }
}

std::string_view root_of(std::string_view url) {
  return url.substr(0, url.find('/', std::string_view("https://").size()) + 1);
}

Url parse_url(std::string_view text) {
  text = trim_pasted(text);
  if (text.empty()) throw Refusal("the URL is empty", kExample);
  check_size(text);
  if (is_quoted(text) || text.starts_with('<'))
    throw Refusal("the URL is in quotation marks or angle brackets", "Leave them out.");
  check_characters(text);

  const std::size_t colon = text.find_first_of(":/?");
  if (colon == std::string_view::npos || !text.substr(colon).starts_with("://")) {
    throw Refusal("scheme missing: the URL must start with https://", kExample);
  }
  const std::string scheme = lower_case(text.substr(0, colon));
  if (scheme != "https" && scheme != "http") {
    throw Refusal("HTTPS required: the URL must start with https://", kExample);
  }
  const std::string_view rest = text.substr(colon + 3);
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?"));
  if (authority.empty()) throw Refusal("the URL has no host", kExample);
  if (contains(authority, '@')) {
    throw Refusal("the URL contains credentials, which belong in an Authorization header",
                  "Remove them, and store an Authorization header with webhooks.set_headers.");
  }
  if (authority.starts_with('[') && contains(authority, '%')) {
    throw Refusal("the URL's address has a zone, which only link-local addresses need", kExample);
  }

  const Parts parts(escape_unprintable(text));
  Url url;
  url.secure = scheme == "https";
  url.port = parts.port();
  url.host = parts.host();
  // libcurl has already rewritten octal, hexadecimal and short forms.
  if (!url.host.starts_with('[') && literal_address(url.host) &&
      authority.substr(0, authority.find(':')) != url.host) {
    throw numeric_host();
  }

  const std::string site = scheme + "://" + url.host;
  const std::string query = parts.get(CURLUPART_QUERY);
  url.origin = site + ":" + std::to_string(url.port);
  url.normal = url.port == (url.secure ? 443 : 80) ? site : url.origin;
  append_encoded(url.normal, parts.get(CURLUPART_PATH) + (query.empty() ? "" : "?" + query));
  check_size(url.normal);
  return url;
}

std::string redirect_target(const std::string& requested, std::string_view location) {
  if (location.empty()) return "";
  // The query goes first, so that nothing in it can make the rest unreadable.
  const std::string reference = escape_unprintable(location.substr(0, location.find_first_of("?#")));
  try {
    Parts parts(requested);
    if (!reference.empty() && !parts.set(CURLUPART_URL, reference.c_str())) return "";
    const std::string scheme = parts.get(CURLUPART_SCHEME);
    if (scheme != "https" && scheme != "http") return "";
    const std::string port = parts.get(CURLUPART_PORT);
    std::string target = scheme + "://" + parts.host() + (port.empty() ? "" : ":" + port);
    append_encoded(target, parts.get(CURLUPART_PATH));
    return target.substr(0, kMaxLocationSize);
  } catch (const Refusal&) {
    return "";
  }
}

Proxy parse_proxy(std::string_view text) {
  const std::string url(trim_pasted(text));
  const Parts parts(url.find("://") == std::string::npos ? "http://" + url : url);
  if (parts.get(CURLUPART_SCHEME) != "http") {
    throw Refusal("the proxy is not an HTTP CONNECT proxy", "Write it like http://proxy.example.com:3128.");
  }
  const std::string user = parts.get(CURLUPART_USER);
  return {parts.host(), parts.port(), user.empty() ? "" : user + ":" + parts.get(CURLUPART_PASSWORD) + "@"};
}

bool is_localhost(std::string_view host) { return host == "localhost" || host.ends_with(".localhost"); }

std::vector<Address> fixed_addresses(const std::string& host) {
  if (is_localhost(host)) return {*Address::parse("127.0.0.1"), *Address::parse("::1")};
  if (const auto address = literal_address(host)) return {*address};
  return {};
}

}  // namespace webhooks::sender
