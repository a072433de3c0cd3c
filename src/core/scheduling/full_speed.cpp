// What the scheduler does differently when the processors are the limit: it paces the relay and forms trains.

#include <algorithm>
#include <utility>

#include "core/scheduling/scheduler.h"

namespace webhooks {

namespace {

constexpr double kFullSpeedGap = 150;  // microseconds between results

constexpr Micros kSoon = 50 * kMillisecond;

constexpr Micros kTrainTime = 16 * kMillisecond;
constexpr int kMostHostsWithTrains = 3;
constexpr std::size_t kLongestTrain = 24;
constexpr std::int64_t kLargestInTrain = std::int64_t{32} << 10;

bool may_join_train(const Subscription& subscription) {
  return subscription.health.failing_since == kNever && !subscription.timed_out &&
         subscription.limits.rate.limit == 0 && subscription.tenant().limits.rate.limit == 0;
}

}  // namespace

void Scheduler::note_speed(TenantHost& tenant_host, const Result& result, Micros now) {
  const Micros gap = std::min(now - std::exchange(result_at_, now), 10 * kMillisecond);
  result_gap_ += (static_cast<double>(gap) - result_gap_) / 256;
  tenant_host.latency += (result.duration_us - tenant_host.latency) / 16;
}

bool Scheduler::has_recent_result(Micros now) const { return now - result_at_ < kSoon; }

std::size_t Scheduler::sendable_soon(const Subscription& subscription) const {
  const std::size_t ready = subscription.backlog.ready(Lane::kFirst);
  // When nearly all slots are taken at full speed, answers are late because our processors are busy. Latency
  // then says nothing about the receiver.
  if (result_gap_ <= kFullSpeedGap && in_flight_ * 4 >= limits_.max_concurrency * 3) return ready;
  if (subscription.latency > kSoon) return 0;
  return std::min<std::size_t>(
      ready, subscription.concurrency() * kSoon / std::max<Micros>(subscription.latency, 1));
}

std::shared_ptr<Train> Scheduler::form_train(const Dispatch& first) {
  const Subscription& subscription = *first.subscription;
  const TenantHost& tenant_host = *first.tenant_host;
  const bool backlog =
      subscription.backlog.ready(first.delivery.lane) >= kLongestTrain || !tenant_host.parked.empty();
  // When many hosts are busy, each has few connections, and its trains would only wait for those.
  const bool among_few = (tenant_host.host->in_flight + 1) * kMostHostsWithTrains > in_flight_;
  if (result_gap_ > kFullSpeedGap || !backlog || !among_few || !may_join_train(subscription) ||
      first.delivery.lane == Lane::kTest)
    return nullptr;
  // Lengths vary, so that trains do not all end together.
  const Micros length =
      std::min<Micros>(kTrainTime / std::max<Micros>(tenant_host.latency, 1), kLongestTrain);
  const int room = static_cast<int>(length / 2 + static_cast<Micros>(++last_train_) % (length / 2 + 1)) - 1;
  return room > 0 ? std::make_shared<Train>(Train{last_train_, room}) : nullptr;
}

std::optional<Dispatch> Scheduler::follow(const Dispatch& last, Micros now) {
  if (!last.train || last.train->room-- <= 0 || last.delivery.bytes > kLargestInTrain ||
      pace_.opens_at() > now)
    return std::nullopt;
  if (const auto lane = ready_lane(*last.subscription)) return start(last.subscription, *lane, &last, now);
  // This subscription has nothing more that is ready, so try the one of its tenant that has waited longest
  // for this host.
  if (last.tenant_host->parked.empty()) return std::nullopt;
  const SubscriptionPtr subscription = last.tenant_host->parked.front();
  const auto lane = may_join_train(*subscription) ? next_lane(*subscription, now) : std::nullopt;
  if (!lane || lane == Lane::kTest) return std::nullopt;
  return start(subscription, *lane, &last, now);
}

}  // namespace webhooks
