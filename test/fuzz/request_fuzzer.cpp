#include <cstdint>
#include <cstdlib>
#include <string>

#include "server/request.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string input(data, data + size);
  webhooks::server::Request request;
  request.set_authorization(input);
  if (request.set_target(input) && request.query.size() % 2 != 0) std::abort();
  if (request.creates_message() && request.application().empty()) std::abort();

  // Setting the payload apart loses no byte and adds none but its stand-in.
  const std::string json = R"({"payload":)" + input;
  if (!request.set_body(json)) return 0;
  if (request.payload.empty()) {
    if (request.body != json) std::abort();
    return 0;
  }
  for (std::size_t at = request.body.find("{}"); at != std::string::npos;
       at = request.body.find("{}", at + 1)) {
    if (std::string(request.body).replace(at, 2, request.payload) == json) return 0;
  }
  std::abort();
}
