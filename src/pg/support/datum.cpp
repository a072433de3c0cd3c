#include "pg/support/datum.h"

#include "core/encoding.h"

namespace webhooks::pg {

namespace {

struct TypeStorage {
  int16 length = 0;
  bool by_value = false;
  char align = 0;

  explicit TypeStorage(Oid type) { get_typlenbyvalalign(type, &length, &by_value, &align); }
};

}  // namespace

Value to_value(std::string_view value) {
  const char* bytes = value.empty() ? "" : value.data();
  return {
      TEXTOID,
      PointerGetDatum(call([&] { return cstring_to_text_with_len(bytes, static_cast<int>(value.size())); }))};
}

Value array_value(Oid element_type, const std::vector<Datum>& elements) {
  return call([&] {
    const TypeStorage storage(element_type);
    ArrayType* array = construct_array(const_cast<Datum*>(elements.data()), static_cast<int>(elements.size()),
                                       element_type, storage.length, storage.by_value, storage.align);
    return Value{get_array_type(element_type), PointerGetDatum(array)};
  });
}

std::string_view bytes_of(Datum datum) {
  auto* value = reinterpret_cast<varlena*>(DatumGetPointer(datum));
  if (VARATT_IS_COMPRESSED(value) || VARATT_IS_EXTERNAL(value)) {
    value = call([&] { return pg_detoast_datum_packed(value); });
  }
  return {VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
}

std::int64_t payload_size(Datum payload) {
  return static_cast<std::int64_t>(toast_raw_datum_size(payload)) - VARHDRSZ;
}

std::vector<Datum> elements_of(Datum array) {
  Datum* values = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  call([&] {
    ArrayType* flat = DatumGetArrayTypeP(array);
    const TypeStorage storage(ARR_ELEMTYPE(flat));
    deconstruct_array(flat, ARR_ELEMTYPE(flat), storage.length, storage.by_value, storage.align, &values,
                      &nulls, &count);
  });
  std::vector<Datum> elements;
  for (int i = 0; i < count; ++i) {
    if (!nulls[i]) elements.push_back(values[i]);
  }
  return elements;
}

std::string_view to_utf8(std::string_view text) {
  const char* converted =
      call([&] { return pg_server_to_any(text.data(), static_cast<int>(text.size()), PG_UTF8); });
  return converted == text.data() ? text : converted;
}

std::string from_utf8(std::string_view text) {
  const int encoding = GetDatabaseEncoding();
  if (encoding == PG_UTF8 || encoding == PG_SQL_ASCII) return std::string(text);
  const Oid conversion = call([&] { return FindDefaultConversionProc(PG_UTF8, encoding); });
  std::string result;
  std::string part(text.size() * MAX_CONVERSION_GROWTH + 1, '\0');
  while (!text.empty()) {
    auto* source = const_cast<unsigned char*>(octets(text));
    // The conversion stops at the first character that it cannot do. MULE_INTERNAL has none, and gets ASCII.
    int done = 0;
    if (OidIsValid(conversion)) {
      done = call([&] {
        return pg_do_encoding_conversion_buf(conversion, PG_UTF8, encoding, source,
                                             static_cast<int>(text.size()), octets(part.data()),
                                             static_cast<int>(part.size()), true);
      });
    }
    if (done > 0) {
      result.append(part, 0, part.find('\0'));
    } else {
      result += IS_HIGHBIT_SET(*source) ? '?' : text.front();
      done = pg_utf_mblen(source);
    }
    text.remove_prefix(done);
  }
  return result;
}

Datum record(FunctionCallInfo fcinfo, std::initializer_list<Value> fields) {
  return call([&] {
    TupleDesc shape = nullptr;
    if (get_call_result_type(fcinfo, nullptr, &shape) != TYPEFUNC_COMPOSITE ||
        static_cast<std::size_t>(shape->natts) != fields.size()) {
      ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
              errmsg("the webhooks library does not match the extension's SQL"),
              errhint("Run ALTER EXTENSION webhooks UPDATE."));
    }
    auto* values = static_cast<Datum*>(palloc(fields.size() * sizeof(Datum)));
    auto* nulls = static_cast<bool*>(palloc(fields.size() * sizeof(bool)));
    std::ranges::transform(fields, values, &Value::datum);
    std::ranges::transform(fields, nulls, &Value::null);
    return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(shape), values, nulls));
  });
}

}  // namespace webhooks::pg
