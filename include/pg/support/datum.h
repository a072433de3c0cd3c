#pragma once

// C++ values to datums and back. Both borrow the current memory context.

#include "pg/support/guard.h"

namespace webhooks::pg {

struct Timestamp {
  TimestampTz value;
};

struct Value {
  Oid type;
  Datum datum;
  bool null = false;
};

inline constexpr Value kNull{InvalidOid, 0, true};

inline Value to_value(const Value& value) { return value; }
inline Value to_value(bool value) { return {BOOLOID, BoolGetDatum(value)}; }
inline Value to_value(char value) { return {CHAROID, CharGetDatum(value)}; }
inline Value to_value(std::int16_t value) { return {INT2OID, Int16GetDatum(value)}; }
inline Value to_value(std::int32_t value) { return {INT4OID, Int32GetDatum(value)}; }
inline Value to_value(std::int64_t value) { return {INT8OID, Int64GetDatum(value)}; }
inline Value to_value(Timestamp value) { return {TIMESTAMPTZOID, TimestampTzGetDatum(value.value)}; }
Value to_value(std::string_view value);  // text, or bytea: they share a layout
inline Value to_value(const char* value) { return to_value(std::string_view(value)); }
Value array_value(Oid element_type, const std::vector<Datum>& elements);

template <class T>
Value to_value(const std::vector<T>& values) {
  std::vector<Datum> elements;
  elements.reserve(values.size());
  for (const T& value : values) elements.push_back(to_value(value).datum);
  return array_value(to_value(T{}).type, elements);
}

template <class T>
Value to_value(const std::optional<T>& value) {
  return value ? to_value(*value) : Value{to_value(T{}).type, 0, true};
}

// The bytes of a text, json or bytea.
std::string_view bytes_of(Datum datum);
// The size of a json value's text, without reading it from TOAST.
std::int64_t payload_size(Datum payload);
// An array's elements that are not null.
std::vector<Datum> elements_of(Datum array);
std::string_view to_utf8(std::string_view text);
// Valid UTF-8 in the database's encoding, with a question mark for each character that this lacks.
std::string from_utf8(std::string_view text);

// An int64_t reads a timestamptz as well.
template <class T>
T from_datum(Datum datum) {
  if constexpr (std::is_same_v<T, Datum> || std::is_integral_v<T>) {
    return static_cast<T>(datum);
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return T(bytes_of(datum));
  } else {
    T values;
    for (Datum element : elements_of(datum)) values.push_back(from_datum<typename T::value_type>(element));
    return values;
  }
}

// Whether from_datum<T> can read a value of this type without going outside it.
template <class T>
bool is_readable_as(Oid type) {
  if constexpr (std::is_integral_v<T>) {
    return get_typbyval(type);
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    return get_typlen(type) == -1;
  } else {
    const Oid element = get_element_type(type);
    return element != InvalidOid && is_readable_as<typename T::value_type>(element);
  }
}

// An argument of a SQL-callable function; T{} for a null.
template <class T>
T argument(FunctionCallInfo fcinfo, int index) {
  return PG_ARGISNULL(index) ? T{} : from_datum<T>(PG_GETARG_DATUM(index));
}

inline std::string_view text_at(FunctionCallInfo fcinfo, int index) {
  return argument<std::string_view>(fcinfo, index);
}

// The result of a SQL-callable function with OUT parameters.
Datum record(FunctionCallInfo fcinfo, std::initializer_list<Value> fields);

// A null in place of kNever or kLongAgo.
inline std::optional<Timestamp> unless_infinite(TimestampTz instant) {
  return TIMESTAMP_NOT_FINITE(instant) ? std::nullopt : std::optional(Timestamp{instant});
}

// A null in place of an empty text.
inline std::optional<std::string_view> unless_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace webhooks::pg
