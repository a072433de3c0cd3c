#include "pg/support/query.h"

namespace webhooks::pg {

void Row::seek(const char* name) {
  for (int tried = 0; tried < shape_->natts; ++tried, ++column_) {
    column_ %= shape_->natts;
    if (std::strcmp(NameStr(TupleDescAttr(shape_, column_)->attname), name) == 0) return;
  }
  refuse();
}

void Row::refuse() {
  throw Error(ERRCODE_DATATYPE_MISMATCH, "a table or view of webhooks lacks a column of the expected type",
              "webhooks.readiness() says what to do.");
}

void Query::execute(std::span<const Value> args, const std::function<void(Row&)>& visit) {
  std::vector<Oid> types;
  std::vector<Datum> values;
  std::string nulls;
  for (const Value& arg : args) {
    types.push_back(arg.type);
    values.push_back(arg.datum);
    nulls.push_back(arg.null ? 'n' : ' ');
  }
  call([&] {
    SPI_connect();
    if (plan_ == nullptr) {
      SPIPlanPtr plan = SPI_prepare(sql_, static_cast<int>(types.size()), types.data());
      if (SPI_keepplan(plan) != 0) elog(ERROR, "could not prepare \"%s\"", sql_);
      plan_ = plan;
    }
    const int result = SPI_execute_plan(plan_, values.data(), nulls.data(), false, 0);
    if (result < 0) elog(ERROR, "could not run \"%s\": %s", sql_, SPI_result_code_string(result));
  });
  const std::uint64_t count = SPI_processed;
  const SPITupleTable* rows = SPI_tuptable;
  for (std::uint64_t i = 0; visit && rows != nullptr && i < count; ++i) {
    Row row(rows->vals[i], rows->tupdesc);
    visit(row);
  }
  call([] { SPI_finish(); });
}

}  // namespace webhooks::pg
