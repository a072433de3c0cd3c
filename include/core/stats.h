#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/time.h"

namespace webhooks {

enum class Count : std::uint8_t {
  kEvents,
  kRepeats,
  kUnmatched,
  kDeliveries,
  kAttempts,
  kSucceeded,
  kRetried,
  kExhausted,
  kTerminal,
  kDead,
  kViolations,
  kProbes,
};

// Counts that have not been stored yet. Storing them with each batch would cost more than the batch.
class Stats {
 public:
  static constexpr std::array kBucketsMs{5, 25, 100, 500, 2500, 10000, 60000, 600000};

  void add(const std::string& tenant, Count what, std::int64_t amount = 1);
  void add_latency(Micros latency);
  void merge(const Stats& other);
  [[nodiscard]] bool empty() const { return tenants_.empty(); }

  // Takes out a bounded part.
  Stats split();
  // Visits each count that is not zero. Those of latencies have an empty tenant.
  void each(
      const std::function<void(std::string_view tenant, std::string name, std::int64_t amount)>& visit) const;

 private:
  std::unordered_map<std::string, std::array<std::int64_t, static_cast<std::size_t>(Count::kProbes) + 1>>
      tenants_;
  std::array<std::int64_t, kBucketsMs.size() + 1> latencies_{};
  Micros latency_sum_ = 0;
};

}  // namespace webhooks
