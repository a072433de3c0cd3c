#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/time.h"

namespace webhooks {

// An event as it is sent, shared by its deliveries. All text is UTF-8.
class Envelope {
 public:
  Envelope(std::string_view id, std::string_view type, std::string_view version, Micros created_at,
           std::string_view payload);
  // The same event with the body that a template has made of it.
  Envelope(const Envelope& event, std::string body);

  // The whole envelope, or the payload alone. A template's body is the same either way.
  [[nodiscard]] std::string_view body(bool wrapped) const;
  [[nodiscard]] const std::string& type() const { return type_; }
  [[nodiscard]] const std::string& version() const { return version_; }

 private:
  std::string type_;
  std::string version_;
  std::string text_;
  std::size_t payload_offset_ = 0;  // stays 0 for a template's body
};

}  // namespace webhooks
