#include "pg/store/queue.h"

#include "core/ids.h"
#include "pg/store/table.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

enum QueueColumn {
  kEventAt,
  kSubscriptionKey,
  kDue,
  kLane,
  kLimited,
  kSpent,
  kAttempts,
  kOrderKey,
  kReplayedAt,
  kLastStatus,
  kLastError,
  kLastDetail
};
constexpr Layout::Column kQueueColumns[] = {{"event_at", TIMESTAMPTZOID},
                                            {"subscription_key", INT8OID},
                                            {"due", TIMESTAMPTZOID},
                                            {"lane", CHAROID},
                                            {"limited", BOOLOID},
                                            {"spent", INT2OID},
                                            {"attempts", INT4OID},
                                            {"order_key", INT8OID},
                                            {"replayed_at", TIMESTAMPTZOID},
                                            {"last_status", INT2OID},
                                            {"last_error", TEXTOID},
                                            {"last_detail", TEXTOID}};
constexpr Layout kQueue{"_queue", kQueueColumns};
constexpr IndexLayout kByEvent{"_queue_pkey", 2, {kEventAt, kSubscriptionKey}};
constexpr IndexLayout kBySubscription{"_queue_subscription", 2, {kSubscriptionKey, kEventAt}};
constexpr IndexLayout kByDue{"_queue_due", 4, {kSubscriptionKey, kLane, kDue, kEventAt}, true};
constexpr IndexLayout kByOrder{"_queue_order", 3, {kSubscriptionKey, kOrderKey, kEventAt}, true};

constexpr std::string_view kLaneCodes = "frpt";  // by Lane
constexpr char kDeadLane = 'd';
constexpr int kScanStep = 2000;  // index entries

Value lane_value(Lane lane, bool dead = false) {
  return to_value(dead ? kDeadLane : kLaneCodes[static_cast<std::size_t>(lane)]);
}

// Nothing for a dead letter.
std::optional<Delivery> read_delivery(const Tuple& row) {
  const auto lane = kLaneCodes.find(row.get<char>(kLane));
  if (lane == std::string_view::npos) return std::nullopt;
  Delivery delivery;
  delivery.lane = static_cast<Lane>(lane);
  delivery.limited = row.get<bool>(kLimited);
  delivery.attempts = row.get<std::int32_t>(kAttempts);
  delivery.spent = row.get<std::int16_t>(kSpent);
  delivery.event_at = row.get<Micros>(kEventAt);
  delivery.due = row.get<Micros>(kDue);
  delivery.replayed_at = row.get(kReplayedAt, kLongAgo);
  delivery.order_key = row.optional<std::int64_t>(kOrderKey);
  delivery.token_refused = delivery.lane != Lane::kFirst &&
                           row.optional<std::string_view>(kLastDetail) == detail_code(Detail::kTokenReplaced);
  return delivery;
}

// Towards the memory limit, a delivery counts as the largest of its payload, its template and its body,
// though only the body is kept. That also bounds the time spent on rendering before another tenant's rows are
// read.
bool render(const Template& body_template, const Event& event, Delivery& delivery,
            const std::function<bool(std::int64_t)>& fits) {
  delivery.bytes = std::max(event.payload.size(), std::ssize(body_template.source()));
  delivery.template_failure = body_template.is_valid() ? Detail::kNone : Detail::kInvalidTemplate;
  delivery.envelope = body_template.render(*event.envelope(), [&](std::int64_t size) {
    if (size > settings.max_payload_size) {
      delivery.template_failure = Detail::kBodyTooLarge;
      return false;
    }
    delivery.bytes = std::max(delivery.bytes, size);
    return fits(delivery.bytes);
  });
  return delivery.envelope || (delivery.template_failure != Detail::kNone && fits(delivery.bytes));
}

}  // namespace

Queue::Queue(Transaction& transaction) : table_(transaction.table(kQueue)), events_(transaction) {}

void Queue::insert(const Subscription& subscription, const Delivery& delivery, std::string_view error) {
  const bool dead = !error.empty();
  table_.insert({to_value(delivery.event_at), to_value(subscription.key), to_value(delivery.due),
                 lane_value(delivery.lane, dead), to_value(false), to_value(std::int16_t{0}), to_value(0),
                 dead ? kNull : to_value(delivery.order_key), kNull, kNull, dead ? to_value(error) : kNull,
                 kNull});
}

Write Queue::settle(const Attempt& attempt) {
  const Delivery& delivery = attempt.delivery();
  const auto row =
      table_.scan(kByEvent, {to_value(delivery.event_at), to_value(attempt.subscription().key)}).next_row();
  if (!row || row->get(kReplayedAt, kLongAgo) != delivery.replayed_at) return Write::kGone;
  // A delivery can expire while its request is in flight. A success still ends it, but a failure must not
  // bring it back.
  if (row->get<char>(kLane) == kDeadLane && attempt.decision.outcome != Outcome::kSucceeded)
    return Write::kGone;
  if (!attempt.final_state().empty()) return table_.remove(*row);

  const Delivery next = apply_decision(delivery, attempt.decision);
  const bool dead = attempt.makes_dead_letter();
  const auto if_sent = [&](QueueColumn column, Value value) {
    return std::pair(column, attempt.sent || dead ? value : row->value(column));
  };
  return table_.update(
      *row,
      {{kDue, to_value(next.due)},
       {kLane, lane_value(next.lane, dead)},
       {kLimited, to_value(next.limited)},
       {kSpent, to_value(static_cast<std::int16_t>(next.spent))},
       {kAttempts, to_value(next.attempts)},
       {kOrderKey, dead ? kNull : to_value(next.order_key)},
       if_sent(kLastStatus, {INT2OID, Int16GetDatum(attempt.result.status), attempt.result.status == 0}),
       if_sent(kLastError, to_value(attempt.error())),
       if_sent(kLastDetail, to_value(unless_empty(attempt.detail())))});
}

bool Queue::scan(const std::string& subscription, Lane lane, Position& from, const Visit& visit) {
  const Value key = to_value(subscription_key(subscription));
  const bool first = lane == Lane::kFirst;
  Scan scan =
      first ? table_.scan(kBySubscription, {key}, {to_value(from.event_at)})
            : table_.scan(kByDue, {key, lane_value(lane)}, {to_value(from.due), to_value(from.event_at)});
  for (int budget = kScanStep; scan.next(); --budget) {
    // The position stays on the last entry seen, since the caller knows which rows it already holds.
    from =
        first ? Position{kLongAgo, scan.key<Micros>(1)} : Position{scan.key<Micros>(2), scan.key<Micros>(3)};
    if (budget == 0) return false;
    const auto row = scan.row();
    if (!row) continue;
    auto delivery = read_delivery(*row);
    if (delivery && !visit(*delivery)) return false;
  }
  return true;
}

std::optional<Delivery> Queue::first_of_key(const std::string& subscription, std::int64_t key, Micros from) {
  const auto row =
      table_.scan(kByOrder, {to_value(subscription_key(subscription)), to_value(key)}, {to_value(from)})
          .next_row();
  return row ? read_delivery(*row) : std::nullopt;
}

bool Queue::load(const Subscription& subscription, Delivery& delivery,
                 const std::function<bool(std::int64_t)>& fits) {
  const auto event = events_.find(delivery.event_at);
  if (!event || !event->payload) return true;  // erased
  if (const Template& body_template = subscription.target.body_template) {
    if (!render(body_template, *event, delivery, fits)) return false;
  } else {
    if (!fits(event->payload.size())) return false;
    auto& envelope = envelopes_[event->at];
    if (!envelope) envelope = event->envelope();
    delivery.envelope = envelope;
    delivery.bytes = event->payload.size();
  }
  delivery.id = event->delivery_id(subscription.id);
  delivery.message_id = event->message_id(subscription.target.scheme);
  delivery.published_at = event->due();
  return true;
}

void each_owed(const std::optional<std::vector<std::string_view>>& subscriptions, bool with_order_keys,
               const std::function<void(const OwedDelivery&)>& visit) {
  Table table(kQueue, AccessShareLock);
  const auto show = [&](const Tuple& row) {
    // Asking for the last column first takes the tuple apart in one go.
    const auto order_key = with_order_keys ? row.optional<std::int64_t>(kOrderKey) : std::nullopt;
    const bool limited = row.get<bool>(kLimited);
    visit({row.get<std::int64_t>(kSubscriptionKey), row.get<Micros>(kEventAt), row.get<Micros>(kDue),
           row.get<char>(kLane), limited, order_key});
  };
  if (subscriptions) {
    for (const std::string_view subscription : *subscriptions) {
      Scan scan = table.scan(kBySubscription, {to_value(subscription_key(subscription))});
      while (const auto row = scan.next_row()) show(*row);
    }
  } else {
    table.each_row(show);
  }
  table.close();
}

}  // namespace webhooks::pg
