#pragma once

#include "pg/store/table.h"

namespace webhooks::pg {

// One of the worker's short transactions. If it is left by an exception, the catcher calls roll_back().
class Transaction {
 public:
  // `breathe` keeps the senders busy. It must not touch the database.
  Transaction(const char* activity, std::function<void()> breathe);

  Table& table(const char* name);
  std::vector<RowId> flush(const char* name) { return table(name).flush(breathe_); }
  void breathe() const { breathe_(); }
  void commit();

 private:
  std::function<void()> breathe_;
  std::map<std::string_view, Table> tables_;
};

void roll_back();

}  // namespace webhooks::pg
