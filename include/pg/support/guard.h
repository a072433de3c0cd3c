#pragma once

// PostgreSQL reports errors with longjmp, which skips destructors, and cannot handle C++ exceptions. call()
// turns its errors into exceptions, and guard() turns exceptions into its errors.

#include <type_traits>

#include "pg/support/postgres.h"

namespace webhooks::pg {

// An error that the extension raises, or one of the server's on its way through C++ frames. Whoever catches
// it must roll the transaction back.
class Error : public std::runtime_error {
 public:
  Error(int sqlstate, const std::string& message, std::string hint)
      : std::runtime_error(message), sqlstate_(sqlstate), hint_(std::move(hint)) {}
  explicit Error(ErrorData* original);

  [[nodiscard]] int sqlstate() const { return sqlstate_; }
  [[nodiscard]] const std::string& hint() const { return hint_; }
  [[nodiscard]] ErrorData* original() const { return original_; }

 private:
  int sqlstate_;
  std::string hint_;
  ErrorData* original_ = nullptr;
};

namespace detail {
using Thunk = void (*)(void*);
void call(Thunk thunk, void* closure);
void guard(Thunk thunk, void* closure);

template <class F>
auto through(void (*border)(Thunk, void*), F& function) {
  if constexpr (std::is_void_v<decltype(function())>) {
    border([](void* closure) { (*static_cast<F*>(closure))(); }, &function);
  } else {
    decltype(function()) result{};
    auto store = [&] { result = function(); };
    through(border, store);
    return result;
  }
}
}  // namespace detail

// Calls into the server; its errors become Error. `function` must own nothing with a destructor.
template <class F>
auto call(F function) {
  return detail::through(detail::call, function);
}

// For code that the server calls; an exception becomes an ereport that keeps the statement out of the log.
template <class F>
auto guard(F function) {
  return detail::through(detail::guard, function);
}

// A message for the server log, or for the client.
void report(int level, const std::string& message, const std::string& hint = {});

void check_for_interrupts();

}  // namespace webhooks::pg

// Defines the guarded, SQL-callable function webhooks_<name>. A body that takes `fcinfo` follows.
#define WEBHOOKS_FUNCTION(name)                                     \
  static Datum sql_##name(FunctionCallInfo fcinfo);                 \
  extern "C" {                                                      \
  PGDLLEXPORT Datum webhooks_##name(PG_FUNCTION_ARGS);              \
  PG_FUNCTION_INFO_V1(webhooks_##name);                             \
  Datum webhooks_##name(PG_FUNCTION_ARGS) {                         \
    return webhooks::pg::guard([=] { return sql_##name(fcinfo); }); \
  }                                                                 \
  }                                                                 \
  static Datum sql_##name([[maybe_unused]] FunctionCallInfo fcinfo)
