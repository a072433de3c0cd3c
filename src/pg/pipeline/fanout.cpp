#include "pg/pipeline/fanout.h"

#include "core/ids.h"
#include "pg/pipeline/filter.h"
#include "pg/store/findings.h"
#include "pg/store/tables.h"

namespace webhooks::pg {

namespace {

// Larger payloads are read only when their turn comes.
constexpr std::int64_t kMaxHandedOver = std::int64_t{32} << 10;

// Filters cost whatever their tenant makes them cost, so they are charged by the clock.
constexpr Micros kFilterTurn = 2 * kMillisecond;
constexpr Micros kFilterTimePerDelivery = 10;

// Keys that share a hash merely wait for each other.
std::optional<std::int64_t> order_key_of(const Event& event) {
  if (event.ordering_key.empty() || event.due > event.created_at) return std::nullopt;
  return hash_bytes_extended(reinterpret_cast<const unsigned char*>(event.ordering_key.data()),
                             static_cast<int>(event.ordering_key.size()), 0);
}

}  // namespace

FanOut::Progress FanOut::run(const std::string& tenant, const Event& event, std::string_view after,
                             int most) {
  auto subscriptions = catalog_.match(tenant, event.type, after, most + 1);
  Progress progress;
  if (std::ssize(subscriptions) > most) {
    subscriptions.pop_back();
    progress.resume_after = subscriptions.back()->id;
  }
  progress.examined = static_cast<int>(subscriptions.size());

  Delivery model;
  model.event_at = model.due = event.at;
  model.published_at = event.due;
  model.order_key = order_key_of(event);
  model.bytes = payload_size(event.payload.datum);
  FilterSubject subject(event.payload.datum);
  Micros filtering = 0;
  Micros first_test = 0;  // includes parsing, which a later turn must repeat
  for (SubscriptionPtr& subscription : subscriptions) {
    if (filtering > std::max(kFilterTurn, 2 * first_test)) {
      progress.resume_after = after;
      break;
    }
    after = subscription->id;
    if (subscription->gets_from > event.due || subscription->inactive_since < collects_since_) continue;
    std::optional<bool> wanted = true;
    if (!subscription->filter.empty()) {
      const Micros started = GetCurrentTimestamp();
      wanted = subject.matches(to_value(subscription->filter).datum);
      filtering += GetCurrentTimestamp() - started;
      if (first_test == 0) first_test = filtering;
    }
    if (wanted == false) continue;
    if (!model.envelope && model.bytes <= kMaxHandedOver && subscription->backlog.at_end()) {
      model.envelope = event.envelope();
    }
    Made& made = made_.emplace_back(Made{std::move(subscription), model, !wanted});
    made.delivery.id = delivery_id(event.created_at, tenant, event.id, made.subscription->id);
    QueueRow row{made.delivery, made.subscription->id, made.dead};
    if (made.dead) {
      row.last_error = to_value("filter");
      stats.add(tenant, Count::kDead);
    }
    row.insert(transaction_.table(queue::kTable));
    ++progress.queued;
  }
  progress.examined += static_cast<int>(filtering / kFilterTimePerDelivery);
  stats.add(tenant, Count::kDeliveries, progress.queued);
  return progress;
}

void FanOut::store() {
  if (made_.empty()) return;
  const auto rows = transaction_.flush(queue::kTable);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    made_[i].delivery.row = rows[i];
    if (made_[i].dead) notice("delivery.dead", made_[i].subscription->id, made_[i].delivery.id, "filter");
  }
}

void FanOut::hand_over(Scheduler& scheduler, Micros now) {
  for (Made& made : made_) {
    if (!made.dead) scheduler.offer(made.subscription, made.delivery, now);
  }
}

}  // namespace webhooks::pg
