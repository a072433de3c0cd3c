#include "core/envelope.h"

#include <chrono>
#include <cstdint>

#include "core/encoding.h"

namespace webhooks {
namespace {

void append_escaped(std::string& out, std::string_view text) {
  for (const char c : text) {
    if (is_control(c)) {
      out += "\\u00";
      append_hex(out, {&c, 1});
      continue;
    }
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
}

void append_timestamp(std::string& out, Micros instant) {
  using namespace std::chrono;
  const sys_time<microseconds> moment = sys_days(2000y / January / 1) + microseconds(instant);
  const sys_days midnight = floor<days>(moment);
  const year_month_day date(midnight);
  const hh_mm_ss clock(moment - midnight);

  const std::size_t start = out.size();
  out += "0000-00-00T00:00:00.000000Z";
  const auto write = [&](std::size_t from, std::size_t to, std::uint64_t value) {
    for (; to > from; value /= 10) out[start + --to] = static_cast<char>('0' + value % 10);
  };
  write(0, 4, static_cast<int>(date.year()));
  write(5, 7, static_cast<unsigned>(date.month()));
  write(8, 10, static_cast<unsigned>(date.day()));
  write(11, 13, clock.hours().count());
  write(14, 16, clock.minutes().count());
  write(17, 19, clock.seconds().count());
  write(20, 26, clock.subseconds().count());
}

}  // namespace

Envelope::Envelope(std::string_view id, std::string_view type, std::string_view version, Micros created_at,
                   std::string_view payload)
    : type_(type), version_(version) {
  // Room for escapes too, or a large payload would be copied into twice the space.
  constexpr std::size_t kFixedText = 96;
  text_.reserve(kFixedText + 2 * (id.size() + type.size() + version.size()) + payload.size());
  text_ += R"({"id":")";
  append_escaped(text_, id);
  text_ += R"(","type":")";
  append_escaped(text_, type);
  text_ += R"(","version":")";
  append_escaped(text_, version);
  text_ += R"(","timestamp":")";
  append_timestamp(text_, created_at);
  text_ += R"(","data":)";
  payload_offset_ = text_.size();
  text_ += payload;
  text_ += '}';
}

Envelope::Envelope(const Envelope& event, std::string body)
    : type_(event.type_), version_(event.version_), text_(std::move(body)) {}

std::string_view Envelope::body(bool wrapped) const {
  const std::string_view text = text_;
  return wrapped || payload_offset_ == 0 ? text
                                         : text.substr(payload_offset_, text.size() - payload_offset_ - 1);
}

}  // namespace webhooks
