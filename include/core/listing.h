#pragma once

// Which of a source's rows to collect next.
//
// Rows do not commit in order, so a position in the source's outbox would pass some by, and could send an
// ordering key's later event first. But reading from the start for each batch would pass all the dead rows
// that an old snapshot keeps, again and again. So the collector lists many keys at once, each tenant's from
// its first row, and takes batches from that list. A tenant is listed again only when its list is used up.
//
// Listing goes round the tenants by name, and each tenant with listed rows has a share of the batches. So no
// bulk insert sits in front of another tenant's event.

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

namespace webhooks {

class Listing {
 public:
  static constexpr std::int64_t kBatchRows = 1000;
  static constexpr std::int64_t kBatchBytes = 2 << 20;
  static constexpr std::int64_t kMostTenants = 1000;  // in one answer

  struct Place {
    std::int64_t seq;
    std::int64_t size;
  };
  struct Key {
    std::string tenant;
    std::int64_t seq;
    std::int64_t size;
  };
  using Places = std::map<std::string, std::deque<Place>>;  // by tenant

  // The tenants from `low` up to but without `high`; an empty `high` is no bound.
  struct Range {
    std::string low;
    std::string high;
    std::int64_t most_rows;
  };

  // False while some tenant's listed rows fit one batch. Collecting those first keeps few tenants in the
  // list, and so few gaps between them that need a range of their own.
  [[nodiscard]] bool wants_more() const;
  [[nodiscard]] Range next_range() const;
  // Takes the answer for next_range(). True if it was cut short, so that more waits.
  bool add(Places found);
  // Whether the next range starts again at the first tenant.
  [[nodiscard]] bool is_between_rounds() const { return low_.empty(); }

  [[nodiscard]] bool empty() const { return places_.empty(); }
  [[nodiscard]] std::int64_t size() const { return count_; }
  std::vector<Key> take_batch();

 private:
  Places places_;
  std::int64_t count_ = 0;
  std::string low_;
  std::string served_;  // the tenant that had the latest share
};

}  // namespace webhooks
