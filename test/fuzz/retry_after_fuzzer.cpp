#include <curl/curl.h>

#include <cstdlib>
#include <string>

#include "sender/retry_after.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string input(data, data + size);
  const auto at = [&](std::int64_t now) {
    return webhooks::retry_after_seconds(
        input, now, [](const char* text) -> std::int64_t { return curl_getdate(text, nullptr); });
  };
  // The same answer, read later, never asks for a longer wait.
  if (at(2'000'000'000) > at(1'000'000'000)) std::abort();
  return 0;
}
