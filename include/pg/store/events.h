#pragma once

// Events that have left the outbox.

#include "core/envelope.h"
#include "core/signing/secret.h"
#include "pg/store/transaction.h"
#include "pg/support/payload.h"

namespace webhooks::pg {

// An event as it is read from the outbox or from the stored events. Its texts and its payload point into that
// row.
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
  std::optional<Micros> published_at;  // of an event from a source: its created_at by this server's clock

  [[nodiscard]] Micros published() const { return published_at.value_or(created_at); }
  [[nodiscard]] Micros due() const { return std::max(published(), deliver_at.value_or(kLongAgo)); }
  [[nodiscard]] std::string delivery_id(std::string_view subscription_id) const;
  // Empty unless the scheme signs it.
  [[nodiscard]] std::string message_id(Scheme scheme) const;
  [[nodiscard]] std::shared_ptr<const Envelope> envelope() const;
};

// The stored events. Do not use the object after its transaction has been refreshed or committed.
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
  // Whether the event's id is in use within its tenant. It does not see the events that this object has
  // inserted.
  IdUse use_of_id(const Event& event);

 private:
  Table& table_;
  // A range of id keys that no stored event has. It is unknown without a start, and unbounded without an end.
  std::optional<std::string> free_from_;
  std::optional<std::string> free_to_;
};

// The `at` of the event that was relayed last.
Micros newest_event();
// The latest stored times of events, attempts, administrative acts and rows in the outbox.
std::vector<Micros> latest_stamps();
void count_repeats(const std::string& tenant, int events);

// An event whose fan-out was too large for one turn, or was switched off.
struct UnfinishedFanOut {
  Micros event_at;
  std::string after_subscription;
};

// These three look only at events from `since` on. unfinished_fan_outs() locks the rows that it returns, and
// skips those that are locked.
std::vector<std::string> tenants_with_unfinished_fan_out(Micros since);
std::vector<UnfinishedFanOut> unfinished_fan_outs(const std::string& tenant, Micros since, int most);
bool has_unfinished_fan_out(const std::string& tenant, Micros since);

void postpone_fan_out(const std::string& tenant, const UnfinishedFanOut& rest);
// Notes that another part of a fan-out is done; without `resume_after`, it was the last. True if the fan-out
// has ended with no delivery at all.
bool advance_fan_out(const std::string& tenant, Micros event_at, int queued,
                     const std::optional<std::string>& resume_after);

}  // namespace webhooks::pg
