#include "core/failure.h"

#include <array>
#include <utility>

namespace webhooks {
namespace {

#define WEBHOOKS_ROW(name, failure, code) std::pair(Failure::failure, std::string_view(code)),
constexpr std::array kDetails = {WEBHOOKS_DETAILS(WEBHOOKS_ROW)};
#undef WEBHOOKS_ROW

}  // namespace

std::string_view failure_code(Failure failure) {
  // In the order of the enum. Both kUnsent and kLocal are "local".
  constexpr std::array kCodes{"",      "dns",     "connect", "tls",   "timeout",      "protocol", "proxy",
                              "token", "refused", "local",   "local", "sender_crash", "template"};
  static_assert(kCodes.size() == static_cast<std::size_t>(Failure::kTemplate) + 1);
  return kCodes.at(static_cast<std::size_t>(failure));
}

std::string_view detail_code(Detail detail) { return kDetails.at(static_cast<std::size_t>(detail)).second; }

Failure failure_of(Detail detail) { return kDetails.at(static_cast<std::size_t>(detail)).first; }

}  // namespace webhooks
