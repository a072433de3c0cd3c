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
  switch (failure) {
    case Failure::kNone:
      return "";
    case Failure::kDns:
      return "dns";
    case Failure::kConnect:
      return "connect";
    case Failure::kTls:
      return "tls";
    case Failure::kTimeout:
      return "timeout";
    case Failure::kProtocol:
      return "protocol";
    case Failure::kProxy:
      return "proxy";
    case Failure::kToken:
      return "token";
    case Failure::kRefused:
      return "refused";
    case Failure::kUnsent:
    case Failure::kLocal:
      return "local";
    case Failure::kSenderCrash:
      return "sender_crash";
    case Failure::kTemplate:
      return "template";
  }
  return "";
}

std::string_view detail_code(Detail detail) { return kDetails.at(static_cast<std::size_t>(detail)).second; }

Failure failure_of(Detail detail) { return kDetails.at(static_cast<std::size_t>(detail)).first; }

}  // namespace webhooks
