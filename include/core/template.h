#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "core/envelope.h"

namespace webhooks {

// A JSON document whose strings hold placeholders, such as {{data.items.0.name}}, for parts of the envelope.
// All text is UTF-8.
class Template {
 public:
  Template() = default;  // none: the envelope is sent as it is
  // A mistake is kept, not thrown, so that one bad row cannot stop the others from being loaded.
  explicit Template(std::string_view json);

  explicit operator bool() const { return compiled_ != nullptr; }
  bool operator==(const Template& other) const { return source() == other.source(); }
  [[nodiscard]] std::string_view source() const;

  [[nodiscard]] bool is_valid() const;
  // Throws a Refusal that gives the position of the first mistake, if there is one.
  void check() const;

  // Works out the size of the body, and writes it only if `accepts` agrees to that size. Otherwise, and for
  // an invalid template, the result is null.
  [[nodiscard]] std::shared_ptr<const Envelope> render(
      const Envelope& envelope, const std::function<bool(std::int64_t)>& accepts) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace webhooks
