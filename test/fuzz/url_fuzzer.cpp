#include <algorithm>
#include <cstdlib>

#include "core/refusal.h"
#include "sender/destination.h"

namespace webhooks::sender {
namespace {

// A normal form must be printable, and must stay as it is when it is checked again.
void check_normal_form(const Url& url) {
  const auto printable = [](char c) { return c > ' ' && c <= '~'; };
  if (url.normal.size() > kMaxUrlSize || !std::ranges::all_of(url.normal, printable)) std::abort();
  try {
    const Url again = parse_url(url.normal);
    if (again.normal != url.normal || again.origin != url.origin) std::abort();
  } catch (const Refusal&) {
    std::abort();
  }
}

void try_url(const std::string& text) {
  EgressPolicy policy;
  policy.ports = {443};
  try {
    const Url url = parse_url(text);
    check_normal_form(url);
    const Destination destination(url, policy, "");
    if (!url.secure || url.port != 443) std::abort();
    for (const Address& address : fixed_addresses(url.host)) {
      if (classify(address).reach != Reach::kPublic) std::abort();
    }
  } catch (const Refusal&) {
    return;
  }
}

void try_settings(const std::string& text) {
  try {
    if (parse_proxy(text).port == 0) std::abort();
  } catch (const Refusal&) {
    // What is no proxy may still be a list of networks.
  }
  try {
    std::ignore = Networks(text).contains({});
  } catch (const Refusal&) {
    return;
  }
}

}  // namespace
}  // namespace webhooks::sender

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string input(data, data + size);
  for (const char* start : {"", "https://", "https://[", "https://a.example/"}) {
    webhooks::sender::try_url(start + input);
  }
  webhooks::sender::try_settings(input);
  return 0;
}
