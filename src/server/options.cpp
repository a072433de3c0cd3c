#include "server/options.h"

#include <getopt.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <functional>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "core/encoding.h"

namespace webhooks::server {
namespace {

using Setter = std::function<void(Options&, std::string_view)>;

struct Option {
  const char* name;
  const char* fallback;
  const char* help;
  Setter set;
};

std::size_t parse_number(std::string_view text, std::size_t low, std::size_t high) {
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end() || value < low || value > high) {
    throw std::invalid_argument("needs a whole number from " + std::to_string(low) + " to " +
                                std::to_string(high));
  }
  return value;
}

Setter number(std::size_t Options::*member, std::size_t low, std::size_t high) {
  return [=](Options& options, std::string_view text) { options.*member = parse_number(text, low, high); };
}

Setter portal(void (Portal::*set)(std::string_view)) {
  return [=](Options& options, std::string_view text) { (options.portal.*set)(text); };
}

void set_listen(Options& options, std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0)
    throw std::invalid_argument("needs an address and a port, such as 127.0.0.1:8071 or [::1]:8071");
  options.port = std::to_string(parse_number(text.substr(colon + 1), 0, 65535));
  text = text.substr(0, colon);
  options.host = text.starts_with('[') && text.ends_with(']') ? text.substr(1, text.size() - 2) : text;
}

void set_public_url(Options& options, std::string_view text) {
  while (text.ends_with('/')) text.remove_suffix(1);
  const std::string lower = lower_case(text);
  if (!text.empty() && (!(lower.starts_with("http://") || lower.starts_with("https://")) ||
                        text.find_first_of("?# ") != std::string_view::npos)) {
    throw std::invalid_argument("needs a URL without a query, such as https://webhooks.example.com");
  }
  options.public_url = text;
}

const std::vector<Option>& table() {
  static const std::vector<Option> options = {
      {"listen", "127.0.0.1:8071", "The address and port to listen on", set_listen},
      {"database", "", "A libpq connection string or URI; the PG variables fill in the rest",
       [](Options& options, std::string_view text) { options.database = text; }},
      {"public-url", "", "Where browsers reach this server, for portal links; by default where it listens",
       set_public_url},
      {"pool-size", "8", "Connections to the database", number(&Options::pool_size, 2, 256)},
      {"max-connections", "1000", "Connections from clients", number(&Options::max_connections, 1, 100'000)},
      {"max-body-size", "5242880", "Bytes in a request's body", number(&Options::max_body_size, 1, 1 << 27)},
      {"rate", "50000", "Requests a second for each token that serves all tenants",
       number(&Options::rate, 1, 1'000'000'000)},
      {"tenant-rate", "100", "Requests a second for each token of one tenant",
       number(&Options::tenant_rate, 1, 1'000'000'000)},
      {"query-timeout", "30", "Seconds that the database may work on a request",
       number(&Options::query_timeout, 1, 3600)},
      {"client-timeout", "20", "Seconds that a client has to send its headers or body, or to read the answer",
       number(&Options::client_timeout, 1, 3600)},
      {"idle-timeout", "75", "Seconds that a connection is kept between requests",
       number(&Options::idle_timeout, 1, 86400)},
      {"portal-name", "", "Your product's name, for the portal", portal(&Portal::set_name)},
      {"portal-logo", "", "An image file with its logo", portal(&Portal::set_logo)},
      {"portal-accent", "", "Its colour, such as #0a7c66", portal(&Portal::set_accent)},
      {"portal-frame-origins", "", "The origins that may show the portal in a frame",
       portal(&Portal::set_frame_origins)},
  };
  return options;
}

std::string variable_of(const Option& option) {
  std::string name = std::string("WEBHOOKS_") + option.name;
  std::ranges::transform(name, name.begin(), [](char c) { return c == '-' ? '_' : std::toupper(c); });
  return name;
}

void print_help() {
  std::cout << "Usage: webhooks_server [--OPTION VALUE]...\n\n"
               "Serves the HTTP API of the webhooks extension. An option overrides its variable.\n";
  for (const Option& option : table()) {
    std::cout << "\n  --" << option.name << ", " << variable_of(option) << "\n      " << option.help;
    if (*option.fallback != '\0') std::cout << " (" << option.fallback << ")";
  }
  std::cout << std::endl;
}

}  // namespace

Options parse_options(std::span<char*> arguments) {
  std::vector<option> known;
  std::vector<const char*> values;
  for (const Option& each : table()) {
    known.push_back({each.name, required_argument, nullptr, 0});
    values.push_back(std::getenv(variable_of(each).c_str()));
  }
  known.insert(known.end(),
               {{"help", no_argument, nullptr, 'h'}, {"version", no_argument, nullptr, 'V'}, {}});

  // getopt's own messages would repeat the argument, which may hold a password.
  opterr = 0;
  const int count = static_cast<int>(arguments.size());
  for (int index = 0, found = 0;
       (found = getopt_long(count, arguments.data(), "h", known.data(), &index)) >= 0;) {
    if (found == '?') {
      const std::string_view given = arguments[optind - 1];
      throw std::invalid_argument(std::string(given.substr(0, given.find('='))) +
                                  " is not an option, or lacks its value; see --help");
    }
    if (found == 0) {
      values[index] = optarg;
      continue;
    }
    found == 'h' ? print_help() : void(std::cout << "webhooks_server " WEBHOOKS_VERSION << std::endl);
    std::exit(0);
  }
  if (optind < count) throw std::invalid_argument("a value has no option; quote one that holds spaces");

  Options options;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Option& option = table()[i];
    const std::string_view value = trimmed(values[i] != nullptr ? values[i] : "");
    try {
      option.set(options, value.empty() ? option.fallback : value);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(std::string("--") + option.name + " (" + variable_of(option) + ") " +
                                  error.what());
    }
  }
  return options;
}

}  // namespace webhooks::server
