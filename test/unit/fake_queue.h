#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "core/scheduling/subscription.h"

namespace webhooks {

// The queue table and its indexes, in memory. A row carries its envelope and size.
class FakeQueue : public QueueReader {
 public:
  using Rows = std::map<Micros, Delivery>;

  const Rows& rows(const std::string& subscription) { return tables_[subscription].rows; }

  void put(const std::string& subscription, const Delivery& row) {
    erase(subscription, row.event_at);
    Table& table = tables_[subscription];
    table.rows[row.event_at] = row;
    if (row.lane != Lane::kFirst) table.by_due.emplace(row.lane, row.due, row.event_at);
    if (row.order_key) table.by_key.emplace(*row.order_key, row.event_at);
    ++writes;
  }

  void erase(const std::string& subscription, Micros event_at) {
    Table& table = tables_[subscription];
    const auto node = table.rows.extract(event_at);
    if (!node) return;
    table.by_due.erase({node.mapped().lane, node.mapped().due, event_at});
    table.by_key.erase({node.mapped().order_key.value_or(0), event_at});
  }

  bool scan(const std::string& subscription, Lane lane, Position& from, const Visit& visit) override {
    Table& table = tables_[subscription];
    int budget = kScanStep;
    const auto see = [&](Position place) {
      from = place;
      ++reads;
      Delivery row = unloaded(table.rows.at(place.event_at));
      return budget-- > 0 && visit(row);
    };
    if (lane == Lane::kFirst) {
      for (auto row = table.rows.lower_bound(from.event_at); row != table.rows.end(); ++row) {
        if (!see({kLongAgo, row->first})) return false;
      }
      return true;
    }
    for (auto entry = table.by_due.lower_bound({lane, from.due, from.event_at});
         entry != table.by_due.end() && std::get<0>(*entry) == lane; ++entry) {
      if (!see({std::get<1>(*entry), std::get<2>(*entry)})) return false;
    }
    return true;
  }

  std::optional<Delivery> first_of_key(const std::string& subscription, std::int64_t key,
                                       Micros from) override {
    Table& table = tables_[subscription];
    ++reads;
    const auto entry = table.by_key.lower_bound({key, from});
    if (entry == table.by_key.end() || entry->first != key) return std::nullopt;
    return unloaded(table.rows.at(entry->second));
  }

  bool load(const Subscription& subscription, Delivery& delivery,
            const std::function<bool(std::int64_t)>& fits) override {
    const Delivery& stored = tables_[subscription.id].rows.at(delivery.event_at);
    if (!fits(stored.bytes)) return false;
    delivery = stored;
    return true;
  }

  std::int64_t reads = 0;
  std::int64_t writes = 0;

 private:
  static constexpr int kScanStep = 200;

  struct Table {
    Rows rows;  // the id of each is its subscription's
    std::set<std::tuple<Lane, Micros, Micros>> by_due;
    std::set<std::pair<std::int64_t, Micros>> by_key;
  };

  static Delivery unloaded(Delivery row) {
    row.envelope.reset();
    row.bytes = 0;
    return row;
  }

  std::map<std::string, Table> tables_;
};

}  // namespace webhooks
