#include "pg/pipeline/fanout.h"

#include "pg/pipeline/interest.h"
#include "pg/store/findings.h"
#include "pg/store/queue.h"
#include "pg/support/clock.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

// A larger payload is read only when its delivery is about to be sent.
constexpr std::int64_t kLargestKept = std::int64_t{32} << 10;

// A filter or a template costs whatever its tenant makes it cost, so its work is measured by the clock.
constexpr Micros kFilterTime = 2 * kMillisecond;  // in one call
constexpr Micros kFilterTimePerDelivery = 10;

// A scheduled event is not ordered, so it gets no key. If two ordering keys have the same hash, their events
// only wait for each other.
std::optional<std::int64_t> order_key_of(const Event& event) {
  const std::string_view key = event.ordering_key.value_or("");
  if (key.empty() || event.due() > event.published()) return std::nullopt;
  return hash_bytes_extended(reinterpret_cast<const unsigned char*>(key.data()), static_cast<int>(key.size()),
                             0);
}

// A body that is large, or cannot be made, is left for when the delivery is read back within the memory
// limit.
void render(const Template& body_template, Delivery& delivery) {
  if (!delivery.envelope) return;
  delivery.envelope = body_template.render(*delivery.envelope, [&](std::int64_t size) {
    delivery.bytes = size;
    return size <= std::min<std::int64_t>(kLargestKept, settings.max_payload_size);
  });
}

}  // namespace

FanOut::Progress FanOut::run(const std::string& tenant, const Event& event, std::string_view after,
                             int most) {
  auto candidates = subscriptions.match(tenant, event.type, after, most + 1);
  Progress progress;
  if (std::ssize(candidates) > most) {
    candidates.pop_back();
    progress.resume_after = candidates.back()->id;
  }
  progress.work = static_cast<int>(candidates.size());

  Delivery model;
  model.event_at = model.due = event.at;
  model.published_at = event.due();
  model.order_key = order_key_of(event);
  model.bytes = event.payload.size();
  FilterInput payload(event.payload);
  Micros filtering = 0;
  Micros first_filter = 0;  // includes parsing the payload, which the next call must repeat
  for (const SubscriptionPtr& subscription : candidates) {
    if (filtering > std::max(kFilterTime, 2 * first_filter)) {
      progress.resume_after = after;
      break;
    }
    after = subscription->id;
    if (subscription->inactive_since < collects_since) continue;
    const bool filters = !subscription->interest.filter.empty();
    const Micros started = filters ? steady_clock() : 0;
    const auto why_not =
        why_not_for(subscription->interest, event.type, event.channels, event.due(), payload);
    if (filters) filtering += steady_clock() - started;
    if (first_filter == 0) first_filter = filtering;
    if (why_not && why_not != WhyNot::kUntestable) continue;

    ++progress.made;
    if (!model.envelope && model.bytes <= kLargestKept && subscription->backlog.at_end()) {
      model.envelope = event.envelope();
    }
    Delivery delivery = model;
    delivery.id = event.delivery_id(subscription->id);
    delivery.message_id = event.message_id(subscription->target.scheme);
    if (const Template& body_template = subscription->target.body_template) {
      const Micros rendering_from = steady_clock();
      render(body_template, delivery);
      filtering += steady_clock() - rendering_from;
    }
    if (why_not) {
      Queue(transaction).insert(*subscription, delivery, "filter");
      save_notice("delivery.dead", subscription->id, delivery.id, "filter");
      stats.add(tenant, Count::kDead);
    } else {
      deliveries.add(subscription, std::move(delivery));
    }
  }
  progress.work += static_cast<int>(filtering / kFilterTimePerDelivery);
  stats.add(tenant, Count::kDeliveries, progress.made);
  return progress;
}

}  // namespace webhooks::pg
