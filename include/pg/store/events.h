#pragma once

// Events that have left the outbox.

#include "core/envelope.h"
#include "pg/store/transaction.h"
#include "pg/support/payload.h"

namespace webhooks::pg {

// Its texts and its payload borrow from the row that it was read from.
struct Event {
  Micros at = 0;  // when it was relayed; this is its key
  Micros created_at = 0;
  std::optional<Micros> deliver_at;
  std::string_view id;
  std::string_view tenant;
  std::string_view type;
  std::string_view version;
  std::optional<std::string_view> ordering_key;
  std::optional<std::string_view> subject;
  Payload payload;
  std::vector<std::string_view> channels;

  [[nodiscard]] Micros due() const { return std::max(created_at, deliver_at.value_or(kLongAgo)); }
  [[nodiscard]] std::string delivery_id(std::string_view subscription_id) const;
  [[nodiscard]] std::shared_ptr<const Envelope> envelope() const;
};

// It lasts until its transaction is refreshed.
class EventStore {
 public:
  explicit EventStore(Transaction& transaction);

  std::optional<Event> find(Micros at);
  // `matched` is the number of deliveries made so far.
  void insert(const Event& event, int matched);

  enum class IdUse : std::uint8_t {
    kFree,
    kTaken,
    kContested,  // by a discard or an erase that has not committed, for which an insert would have to wait
  };
  // Of the event's id within its tenant. It does not know of this object's own inserts.
  IdUse use_of_id(const Event& event);

 private:
  Table& table_;
  // No stored event has an id from the first of these up to the second, or up to the end if that is nothing.
  std::string free_from_;
  std::optional<std::string> free_to_{""};
};

// The `at` of the event that was relayed last.
Micros newest_event();
// Of events, attempts, administrative acts and rows in the outbox.
std::vector<Micros> latest_stamps();
void count_repeats(const std::string& tenant, int events);

// An event whose fan-out was too large for one turn, or was switched off.
struct UnfinishedFanOut {
  Micros event_at;
  std::string after_subscription;
};

// These look only at events from `since` on. The second locks what it returns, and skips what is locked.
std::vector<std::string> tenants_with_unfinished_fan_out(Micros since);
std::vector<UnfinishedFanOut> unfinished_fan_outs(const std::string& tenant, Micros since, int most);
bool has_unfinished_fan_out(const std::string& tenant, Micros since);

void postpone_fan_out(const std::string& tenant, const UnfinishedFanOut& rest);
// Notes another part of one, which is the last without `resume_after`. True if it has ended with no delivery
// at all.
bool advance_fan_out(const std::string& tenant, Micros event_at, int queued,
                     const std::optional<std::string>& resume_after);

}  // namespace webhooks::pg
