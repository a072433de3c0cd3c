#include <cstdlib>

#include "core/messages.h"
#include "core/oauth/protocol.h"

namespace webhooks {
namespace {

// Whatever a token server says, the worker must accept what the sender makes of it. A token must fit in a
// header, and must not survive in an echo.
void read(const std::string& body) {
  const TokenResponse response = read_token_response(200, body);
  if (response.token.empty() != (response.failure != Detail::kNone)) std::abort();
  if (response.token.empty()) return;
  if (response.token.find_first_of(std::string("\r\n \0", 4)) != std::string::npos) std::abort();

  Result result;
  result.status = 200;
  result.token = response.token;
  result.token_lifetime_s = response.lifetime_s;
  std::string stream;
  encode(stream, result);
  Inbox inbox;
  inbox.filled(stream.copy(inbox.space().data(), stream.size()));
  if (!inbox.next_from_sender()) std::abort();

  std::string echo = body + response.token;
  mask_token(echo, response.token);
  if (echo.find_first_not_of('*', body.size()) != std::string::npos) std::abort();
}

}  // namespace
}  // namespace webhooks

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string input(data, data + size);
  webhooks::read(input);
  webhooks::read(R"({"access_token":")" + input + "\"}");
  webhooks::read(R"({"access_token":"a","expires_in":)" + input + "}");
  return 0;
}
