#include "pg/support/conninfo.h"

#include <libpq-fe.h>

#include <algorithm>
#include <memory>

#include "core/encoding.h"
#include "core/pasted.h"
#include "core/refusal.h"

namespace webhooks::pg {

namespace {

constexpr const char* kFormHint =
    "Write host=... dbname=... user=... password=..., with single quotes round a value that has a space, or "
    "postgresql://user:password@host/dbname, with characters such as @ / % ? in the password "
    "percent-encoded.";

std::vector<std::string> split(std::string_view list) {
  std::vector<std::string> items;
  const bool ends_empty = list.ends_with(',');
  while (!list.empty()) items.emplace_back(trimmed(take_until(list, ',')));
  if (ends_empty) items.emplace_back();
  return items;
}

bool is_number(std::string_view text) {
  return text.size() <= 5 && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// A password that was not quoted ends up in the host or the port, which error messages would then show.
bool is_plausible(const Conninfo::Host& host) {
  const auto fits = [](char c) {
    return is_alphanumeric(c) || std::string_view("-_.:%").find(c) != std::string::npos;
  };
  return is_number(host.port) && (host.name.starts_with('/') ||
                                  (std::ranges::all_of(host.name, fits) && !host.name.starts_with('-')));
}

// libpq's own message may quote a part of the password.
const char* why_unreadable(std::string_view text) {
  const bool is_url = text.starts_with("postgresql://") || text.starts_with("postgres://");
  if (!is_url && text.find("://") != std::string_view::npos)
    return "a URL in conninfo must start with postgresql://, with no quotation mark or other text before it";
  if (is_url && text.find('?') != std::string_view::npos)
    return "the URL in conninfo is malformed, or has a parameter that libpq lacks, such as schema or "
           "pgbouncer";
  return "conninfo is not a connection string, or has an option that libpq lacks; its names are in lower "
         "case";
}

}  // namespace

Conninfo::Conninfo(std::string_view text) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> parsed(
      PQconninfoParse(std::string(trim_pasted(text)).c_str(), nullptr), PQconninfoFree);
  if (!parsed) throw Refusal(why_unreadable(trim_pasted(text)), kFormHint);
  for (const PQconninfoOption* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val == nullptr || option->val[0] == '\0') continue;
    // After an empty value or a wrong separator, libpq takes the next option for a part of this one's value,
    // which its error messages show.
    const std::string keyword = option->keyword;
    if (!keyword.ends_with("password") && lower_case(option->val).find("password=") != std::string::npos)
      throw Refusal("the password in conninfo has become a part of " + keyword, kFormHint);
    options[keyword] = option->val;
  }
  const auto take = [&](const char* keyword) {
    const auto option = options.extract(keyword);
    return option ? option.mapped() : "";
  };
  const auto names = split(take("host"));
  const auto addresses = split(take("hostaddr"));
  const auto ports = split(take("port"));
  const std::size_t count = std::max(names.size(), addresses.size());
  if (count == 0) throw Refusal("conninfo names no host", kFormHint);
  if ((!names.empty() && !addresses.empty() && names.size() != addresses.size()) ||
      (ports.size() > 1 && ports.size() != count)) {
    throw Refusal("the lists of hosts, addresses and ports in conninfo differ in length",
                  "Give one port for all hosts, or one for each.");
  }
  for (std::size_t i = 0; i < count; ++i) {
    const auto item = [i](const auto& list) { return list.empty() ? "" : list[i % list.size()]; };
    hosts.push_back({item(names), item(addresses), item(ports)});
    if (hosts.back().name.empty() && hosts.back().address.empty())
      throw Refusal("conninfo has an empty host", kFormHint);
    if (!is_plausible(hosts.back())) throw Refusal("conninfo has a malformed host or port", kFormHint);
  }
  if (options.contains("service")) {
    throw Refusal("conninfo must not name a service, whose look-up could block", "Write its options out.");
  }
  const std::string seconds = take("connect_timeout");
  if (!is_number(seconds))
    throw Refusal("connect_timeout is not a number of seconds", "Give one such as 10.");
  if (!seconds.empty() && std::stoi(seconds) > 0) timeout = std::stoi(seconds) * kSecond;
}

}  // namespace webhooks::pg
