#include "core/listing.h"

#include <algorithm>

namespace webhooks {

namespace {

constexpr std::int64_t kMostRows = 128 * Listing::kBatchRows;
constexpr std::int64_t kLeastShare = 32;

// The least name after this one, as a text holds no zero byte.
std::string after(const std::string& tenant) { return tenant + '\1'; }

bool fits_a_batch(const std::deque<Listing::Place>& places) {
  if (std::ssize(places) > Listing::kBatchRows) return false;
  std::int64_t bytes = 0;
  for (const Listing::Place& place : places) bytes += place.size;
  return bytes <= Listing::kBatchBytes;
}

}  // namespace

bool Listing::wants_more() const {
  return count_ < kMostRows && std::ssize(places_) <= kMostRows / kBatchRows &&
         std::ranges::none_of(places_, [](const auto& entry) { return fits_a_batch(entry.second); });
}

Listing::Range Listing::next_range() const {
  // Half of the room is always left, for the next tenant with a backlog.
  Range range{low_, "", std::max(kBatchRows, (kMostRows - count_) / 2)};
  auto listed = places_.lower_bound(range.low);
  for (; listed != places_.end() && listed->first == range.low; ++listed) range.low = after(range.low);
  if (listed != places_.end()) range.high = listed->first;
  return range;
}

bool Listing::add(Places found) {
  const Range range = next_range();
  std::int64_t rows = 0;
  for (const auto& [tenant, places] : found) rows += std::ssize(places);
  const bool cut = rows >= range.most_rows || std::ssize(found) >= kMostTenants;
  if (cut) {
    low_ = after(found.rbegin()->first);
  } else {
    low_ = range.high.empty() ? "" : after(range.high);
  }
  for (auto& [tenant, places] : found) {
    if (places.empty() || places_.contains(tenant)) continue;
    std::ranges::sort(places, {}, &Place::seq);
    count_ += std::ssize(places);
    places_[tenant] = std::move(places);
  }
  return cut;
}

std::vector<Listing::Key> Listing::take_batch() {
  std::vector<Key> batch;
  std::int64_t bytes = 0;
  const auto has_room_for = [&](const Place& place) {
    return batch.empty() || (std::ssize(batch) < kBatchRows && bytes + place.size <= kBatchBytes);
  };
  const std::int64_t share =
      std::max(kLeastShare, kBatchRows / std::max<std::int64_t>(std::ssize(places_), 1));
  while (!places_.empty()) {
    auto next = places_.upper_bound(served_);
    if (next == places_.end()) next = places_.begin();
    auto& [tenant, places] = *next;
    if (!has_room_for(places.front())) break;
    served_ = tenant;
    for (std::int64_t n = 0; n < share && !places.empty() && has_room_for(places.front()); ++n) {
      bytes += places.front().size;
      batch.push_back({tenant, places.front().seq, places.front().size});
      places.pop_front();
    }
    if (places.empty()) places_.erase(next);
  }
  count_ -= std::ssize(batch);
  return batch;
}

}  // namespace webhooks
