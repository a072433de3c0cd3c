#include <algorithm>
#include <cstdlib>

#include "core/excerpt.h"
#include "core/messages.h"
#include "sender/url.h"

namespace webhooks {
namespace {

// Whatever is accepted must encode to the very bytes that it came from, however the reads were cut.
void read_all(std::string_view stream, std::size_t step, auto next, std::size_t most_space) {
  Inbox inbox;
  std::string accepted;
  try {
    for (std::string_view rest = stream; !rest.empty();) {
      const auto space = inbox.space();
      if (space.empty() || space.size() > most_space) std::abort();
      const std::size_t count = rest.copy(space.data(), std::min(step, space.size()));
      inbox.filled(count);
      rest.remove_prefix(count);
      while (const auto message = (inbox.*next)()) {
        std::visit([&](const auto& content) { encode(accepted, content); }, *message);
      }
    }
  } catch (const ProtocolError&) {
    // What came before the fault is still compared.
  }
  if (!stream.starts_with(accepted)) std::abort();
}

// Whatever a receiver puts in its Location and body, the worker must accept what the sender makes of it.
// Otherwise a receiver could have the sender replaced.
void report_answer(const std::string& input, std::size_t excerpt_size) {
  Result result;
  result.status = 302;
  result.detail = Detail::kRedirect;
  result.location = sender::redirect_target("https://a.example/b?c", input);
  result.response = excerpt(input, excerpt_size);
  if (result.response.size() > excerpt_size) std::abort();
  std::string stream;
  encode(stream, result);
  Inbox inbox;
  inbox.filled(stream.copy(inbox.space().data(), stream.size()));
  if (!inbox.next_from_sender()) std::abort();
}

// A sender that has been taken over may put anything in these fields.
std::string forged_result(const std::string& input, std::uint8_t detail) {
  Result result;
  result.status = 302;
  result.detail = Detail{detail};
  result.location = "https://" + input.substr(0, input.size() / 2);
  result.response = input.substr(input.size() / 2);
  std::string stream;
  encode(stream, result);
  return stream;
}

}  // namespace
}  // namespace webhooks

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using webhooks::Inbox;
  if (size == 0) return 0;
  const std::string input(data + 1, data + size);
  // With a right length in front, mutations reach the fields.
  const auto length = static_cast<std::uint32_t>(input.size());
  const std::string framed = std::string(reinterpret_cast<const char*>(&length), sizeof length) + input;
  for (const std::string& stream : {input, framed, webhooks::forged_result(input, data[0])}) {
    webhooks::read_all(stream, data[0] + 1U, &Inbox::next_from_sender, 128 << 10);
  }
  webhooks::read_all(framed, data[0] + 1U, &Inbox::next_to_sender, SIZE_MAX);
  webhooks::report_answer(input, data[0]);
  return 0;
}
