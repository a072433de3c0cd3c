#include <cstdlib>
#include <string>

#include "core/json_paths.h"
#include "core/template.h"

namespace {

std::string render(std::string_view json, std::string_view payload) {
  std::int64_t announced = 0;
  const auto rendered =
      webhooks::Template(json).render({"evt_1", "a", "1", 0, payload}, [&](std::int64_t size) {
        announced = size;
        return size <= 1 << 20;
      });
  if (!rendered) return "";
  if (std::ssize(rendered->body(true)) != announced) std::abort();
  return std::string(rendered->body(true));
}

}  // namespace

// The input is a template, a byte 1 and a payload. Neither has to be JSON.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string input(data, data + size);
  const std::string json = input.substr(0, input.find('\1'));
  const std::string payload = input.substr(std::min(json.size() + 1, size));
  render(json, payload);
  render("\"{{data." + json + "}}\"", payload);
  render(R"(["{{data.a}}", "{{data.0.a.1}}", "x{{data.1}}{{data.é.b}}"])", payload);

  // Whatever an array holds, its text stays inside the string.
  const std::string text = render(R"("<{{data}}>")", "[" + payload + "]");
  if (!text.empty() && webhooks::end_of_json_string(text + ' ', 0) != text.size()) std::abort();
  return 0;
}
