#pragma once

#include "pg/support/datum.h"

namespace webhooks::pg {

// An event's JSON as the server stores it, perhaps compressed or out of line. It borrows from its row.
class Payload {
 public:
  explicit Payload(Datum json = 0) : json_(json) {}

  // False once the event has been erased.
  explicit operator bool() const { return json_ != 0; }
  // Of the text, which this does not read.
  [[nodiscard]] std::int64_t size() const { return payload_size(json_); }
  [[nodiscard]] std::string_view text() const { return bytes_of(json_); }
  [[nodiscard]] Datum stored() const { return json_; }

 private:
  Datum json_;
};

}  // namespace webhooks::pg
