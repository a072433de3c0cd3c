#include "core/stats.h"

#include <algorithm>

namespace webhooks {

void Stats::add(const std::string& tenant, Count what, std::int64_t amount) {
  if (amount != 0) tenants_[tenant][static_cast<std::size_t>(what)] += amount;
}

void Stats::add_latency(Micros latency) {
  latency_sum_ += std::max<Micros>(latency, 0);
  ++latencies_[std::ranges::count_if(kBucketsMs, [&](int ms) { return latency > ms * kMillisecond; })];
}

void Stats::merge(const Stats& other) {
  for (const auto& [tenant, counts] : other.tenants_) {
    auto& sums = tenants_[tenant];
    std::ranges::transform(sums, counts, sums.begin(), std::plus());
  }
  std::ranges::transform(latencies_, other.latencies_, latencies_.begin(), std::plus());
  latency_sum_ += other.latency_sum_;
}

Stats Stats::split() {
  Stats part;
  while (!tenants_.empty() && part.tenants_.size() < 128)
    part.tenants_.insert(tenants_.extract(tenants_.begin()));
  std::swap(part.latencies_, latencies_);
  std::swap(part.latency_sum_, latency_sum_);
  return part;
}

void Stats::each(const std::function<void(std::string_view, std::string, std::int64_t)>& visit) const {
  static constexpr std::array kNames{"events",   "repeats",   "unmatched",  "deliveries",
                                     "attempts", "succeeded", "retried",    "exhausted",
                                     "terminal", "dead",      "violations", "probes"};
  const auto put = [&](std::string_view tenant, std::string name, std::int64_t amount) {
    if (amount != 0) visit(tenant, std::move(name), amount);
  };
  for (const auto& [tenant, counts] : tenants_) {
    for (std::size_t i = 0; i < counts.size(); ++i) put(tenant, kNames[i], counts[i]);
  }
  put("", "latency_us", latency_sum_);
  for (std::size_t i = 0; i < latencies_.size(); ++i) {
    put("", "latency_le_" + (i < kBucketsMs.size() ? std::to_string(kBucketsMs[i]) : "inf"), latencies_[i]);
  }
}

}  // namespace webhooks
