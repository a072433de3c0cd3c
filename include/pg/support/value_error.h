#pragma once

// Errors that name the argument or column at fault in their own fields, so that a form can show each at its
// input.

#include <string_view>

#include "pg/support/guard.h"

namespace webhooks::pg {

// `name` is an argument or a column, or a phrase that ends in one, such as "a port in ports". Without a
// `table`, it belongs to the table whose trigger is running, if there is one.
struct Field {
  std::string_view name;
  std::string_view table = {};
};

class ValueError : public Error {
 public:
  ValueError(const Field& field, const Error& error);

  [[nodiscard]] const std::string& column() const { return column_; }
  [[nodiscard]] const std::string& table() const { return table_; }

 private:
  std::string column_;
  std::string table_;
};

// Throws the exception being handled again: as a ValueError if it is an Error or a Refusal that names no
// field yet.
[[noreturn]] void rethrow_about(const Field& field);

// Runs a check, and blames the field for whatever it refuses.
template <class F>
auto checking(const Field& field, F check) {
  try {
    return check();
  } catch (...) {
    rethrow_about(field);
  }
}

}  // namespace webhooks::pg
