#include "pg/support/settings.h"

#include <arpa/inet.h>

#include <charconv>
#include <cmath>

#include "core/messages.h"
#include "pg/support/guard.h"

namespace webhooks::pg {

Settings settings;

namespace {

constexpr int kMegabyte = 1024 * 1024;

std::vector<std::string_view> list_items(std::string_view text) {
  constexpr std::string_view kSeparators = ", \t\r\n";
  std::vector<std::string_view> items;
  for (auto start = text.find_first_not_of(kSeparators); start != std::string_view::npos;) {
    const auto end = text.find_first_of(kSeparators, start);
    items.push_back(text.substr(start, end - start));
    start = text.find_first_not_of(kSeparators, end);
  }
  return items;
}

// 0 for anything but a port number.
std::uint16_t port_of(std::string_view text) {
  std::uint16_t port = 0;
  return std::from_chars(text.begin(), text.end(), port).ptr == text.end() ? port : 0;
}

bool is_address(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  in6_addr parsed{};
  const std::string address(text);
  return inet_pton(AF_INET, address.c_str(), &parsed) == 1 ||
         inet_pton(AF_INET6, address.c_str(), &parsed) == 1;
}

bool is_dns_server(std::string_view text) {
  const auto colon = text.rfind(':');
  return is_address(text) || (colon != std::string_view::npos && is_address(text.substr(0, colon)) &&
                              port_of(text.substr(colon + 1)) != 0);
}

bool check_ports(char** value, void** /*extra*/, GucSource /*source*/) {
  if (guard([&] { return std::ranges::all_of(list_items(*value), port_of); })) return true;
  GUC_check_errhint("List port numbers, as in '443, 8443'.");
  return false;
}

bool check_dns_servers(char** value, void** /*extra*/, GucSource /*source*/) {
  if (guard([&] { return std::ranges::all_of(list_items(*value), is_dns_server); })) return true;
  GUC_check_errhint("List addresses with an optional port, as in '127.0.0.1:53, [::1]:53'.");
  return false;
}

// An interval rather than a number with a unit, so that '13 months' works. A bare number would be
// seconds, which nobody means.
bool check_period(char** value, void** /*extra*/, GucSource /*source*/) {
  std::array<char, 256> work{};
  std::array<char*, MAXDATEFIELDS> fields{};
  std::array<int, MAXDATEFIELDS> types{};
  int count = 0;
  int kind = 0;
  pg_itm_in period{};
  const bool parsed =
      ParseDateTime(*value, work.data(), work.size(), fields.data(), types.data(), MAXDATEFIELDS, &count) ==
          0 &&
      DecodeInterval(fields.data(), types.data(), count, INTERVAL_FULL_RANGE, &kind, &period) == 0 &&
      types[count - 1] != DTK_NUMBER;
  const auto parts = {std::int64_t{period.tm_year}, std::int64_t{period.tm_mon}, std::int64_t{period.tm_mday},
                      std::int64_t{period.tm_usec}};
  const double years = period.tm_year + period.tm_mon / 12.0 + period.tm_mday / DAYS_PER_YEAR +
                       static_cast<double>(period.tm_usec) / USECS_PER_DAY / DAYS_PER_YEAR;
  if (parsed && std::min(parts) >= 0 && years > 0 && years <= 1000) return true;
  GUC_check_errhint("Give a positive interval with its unit, as in '30 days', of at most 1000 years.");
  return false;
}

bool check_optional_period(char** value, void** extra, GucSource source) {
  return **value == '\0' || check_period(value, extra, source);
}

// The setting is no integer one, because the server would round 0.4 to 0, which means no limit.
bool check_rate(double* value, void** /*extra*/, GucSource /*source*/) {
  if (*value == std::floor(*value)) return true;
  GUC_check_errhint("Give a whole number of deliveries a second, or 0 for no limit.");
  return false;
}

void define(const char* name, const char* about, bool& variable, bool initial) {
  DefineCustomBoolVariable(name, about, nullptr, &variable, initial, PGC_SIGHUP, 0, nullptr, nullptr,
                           nullptr);
}

void define(const char* name, const char* about, int& variable, int initial, int least, int most,
            int flags = 0) {
  DefineCustomIntVariable(name, about, nullptr, &variable, initial, least, most, PGC_SIGHUP, flags, nullptr,
                          nullptr, nullptr);
}

void define(const char* name, const char* about, char*& variable, const char* initial, int flags = 0,
            GucStringCheckHook check = nullptr, GucContext context = PGC_SIGHUP) {
  DefineCustomStringVariable(name, about, nullptr, &variable, initial, context, flags, check, nullptr,
                             nullptr);
}

}  // namespace

void define_settings() {
  Settings& s = settings;
  define("webhooks.enabled", "Lets this server send, expire and purge.", s.enabled, true);
  define("webhooks.keyring_file", "File of master keys, one base64 32-byte key a line.", s.keyring_file, "",
         GUC_SUPERUSER_ONLY);
  define("webhooks.keyring_command", "Shell command that prints the master keys.", s.keyring_command, "",
         GUC_SUPERUSER_ONLY);

  define("webhooks.allow_loopback", "Allows loopback destinations on any port, plain HTTP too.",
         s.allow_loopback, false);
  define("webhooks.allowed_ports", "Ports that destinations may use.", s.allowed_ports, "443", GUC_LIST_INPUT,
         check_ports);
  define("webhooks.require_allowlist", "Holds subscriptions that have no allowed_networks.",
         s.require_allowlist, false);
  define("webhooks.require_verification", "Holds a new URL until it answers a challenge.",
         s.require_verification, false);
  define("webhooks.ca_file", "Certificate authorities trusted besides the system's.", s.ca_file, "",
         GUC_SUPERUSER_ONLY);
  define("webhooks.dns_servers", "DNS servers to use in place of the system's.", s.dns_servers, "",
         GUC_LIST_INPUT | GUC_SUPERUSER_ONLY, check_dns_servers);
  define("webhooks.proxy", "CONNECT proxy for all requests.", s.proxy, "", GUC_SUPERUSER_ONLY);

  define("webhooks.max_concurrency", "Requests in flight, per database.", s.max_concurrency, 1024, 1, 65536);
  define("webhooks.max_host_concurrency", "Requests in flight, per host and port.", s.max_host_concurrency,
         128, 1, 65536);
  static double max_rate;
  DefineCustomRealVariable(
      "webhooks.max_rate", "Deliveries a second, per database; 0 for no limit.", nullptr, &max_rate, 0, 0,
      1e6, PGC_SIGHUP, 0, check_rate, [](double rate, void*) { settings.max_rate = static_cast<int>(rate); },
      nullptr);
  define("webhooks.max_inflight_bytes", "Payloads in memory, per database.", s.max_inflight_bytes,
         64 * kMegabyte, 1024, INT_MAX, GUC_UNIT_BYTE);
  define("webhooks.max_payload_size", "Largest payload that may be published.", s.max_payload_size,
         4 * kMegabyte, 1, 64 * kMegabyte, GUC_UNIT_BYTE);
  define("webhooks.response_excerpt_size", "How much of a failed response's body is kept.",
         s.response_excerpt_size, 0, 0, kMaxExcerptSize, GUC_UNIT_BYTE);
  define("webhooks.senders", "Sender processes, per database.", s.senders, 1, 1, kMaxSenders);

  static std::array<char*, 5> periods;
  define("webhooks.delivery_retention", "How long history is kept, and how long a delivery may wait.",
         periods[0], "30 days", 0, check_period);
  define("webhooks.dead_letter_retention", "How long a dead letter is kept once resolved.", periods[1],
         "14 days", 0, check_period);
  define("webhooks.dead_letter_max_age", "Age at which an unresolved dead letter is discarded.", periods[2],
         "", 0, check_optional_period);
  define("webhooks.audit_retention", "How long audit records are kept.", periods[3], "180 days", 0,
         check_period);
  define("webhooks.stats_retention", "How long hourly statistics are kept.", periods[4], "13 months", 0,
         check_period);

  define("webhooks.tenant", "Narrows the transaction or session to one tenant.", s.tenant, "", 0, nullptr,
         PGC_USERSET);
  define("webhooks.actor", "Who is acting, for the audit log.", s.actor, "", 0, nullptr, PGC_USERSET);
  MarkGUCPrefixReserved("webhooks");
}

bool reload_if_asked() {
  if (ConfigReloadPending == 0) return false;
  ConfigReloadPending = 0;
  call([] { ProcessConfigFile(PGC_SIGHUP); });
  return true;
}

std::vector<std::uint16_t> allowed_ports() {
  std::vector<std::uint16_t> ports;
  std::ranges::transform(list_items(settings.allowed_ports), std::back_inserter(ports), port_of);
  return ports;
}

std::string dns_servers() {
  std::string servers;
  for (const std::string_view server : list_items(settings.dns_servers)) {
    servers.append(servers.empty() ? "" : ",").append(server);
  }
  return servers;
}

std::string_view default_tenant() { return settings.tenant[0] != '\0' ? settings.tenant : "default"; }

}  // namespace webhooks::pg
