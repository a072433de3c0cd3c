#pragma once

#include <span>

#include "pg/support/datum.h"

namespace webhooks::pg {

// A row of a query's result. A column that is missing or of another kind throws Error.
class Row {
 public:
  Row(HeapTuple tuple, TupleDesc shape) : tuple_(tuple), shape_(shape) {}

  // The column after the one read last.
  template <class T>
  T next(T if_null = T{}) {
    if (column_ == shape_->natts || !is_readable_as<T>(TupleDescAttr(shape_, column_)->atttypid)) refuse();
    bool null = false;
    const Datum datum = heap_getattr(tuple_, ++column_, shape_, &null);
    return null ? if_null : from_datum<T>(datum);
  }

  // Fastest when columns are read from left to right.
  template <class T>
  T get(const char* name, T if_null = T{}) {
    seek(name);
    return next(std::move(if_null));
  }

 private:
  void seek(const char* name);
  [[noreturn]] static void refuse();

  HeapTuple tuple_;
  TupleDesc shape_;
  int column_ = 0;
};

// A statement that is planned once in a process; declare it static. The caller pins search_path.
class Query {
 public:
  constexpr explicit Query(const char* sql) : sql_(sql) {}

  // What `visit` borrows from a row ends with the call.
  template <class... Args>
  void each(const std::function<void(Row&)>& visit, const Args&... args) {
    execute(std::array<Value, sizeof...(Args)>{to_value(args)...}, visit);
  }

  template <class... Args>
  void run(const Args&... args) {
    each({}, args...);
  }

  // The first column of the last row; T{} for a null or no row.
  template <class T, class... Args>
  T value(const Args&... args) {
    T result{};
    each([&](Row& row) { result = row.next<T>(); }, args...);
    return result;
  }

  void execute(std::span<const Value> args, const std::function<void(Row&)>& visit);

 private:
  const char* sql_;
  SPIPlanPtr plan_ = nullptr;
};

}  // namespace webhooks::pg
