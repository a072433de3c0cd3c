#include "core/scheduling/backlog.h"

#include <algorithm>

namespace webhooks {

Backlog::Rows& Backlog::rows() {
  if (!rows_) rows_ = std::make_unique<Rows>();
  return *rows_;
}

Micros Backlog::next_due(Lane lane) const {
  return lane == Lane::kFirst && has_freed_keys() ? kLongAgo : of(lane).next_due;
}

void Backlog::read(QueueReader& reader, const std::string& subscription, Lane lane, Micros now,
                   const Admit& admit) {
  for (; lane == Lane::kFirst && has_freed_keys(); rows().freed.pop_front()) {
    if (!promote(reader, subscription, rows().freed.front(), admit)) return;
  }
  LaneState& state = of(lane);
  if (state.next_due > now) return;
  const bool ended = reader.scan(subscription, lane, state.from, [&](Delivery& row) {
    if (lane == Lane::kFirst) return consider(row, lane, admit);
    if (row.due > now) {
      state.next_due = row.due;
      return false;
    }
    // Retries do not come in the order of their events, so the first one seen need not head its key.
    if (ordered_ && row.order_key && !rows().heads.contains(*row.order_key)) {
      rows().heads[*row.order_key] =
          reader.first_of_key(subscription, *row.order_key, kLongAgo).value_or(row).event_at;
    }
    return consider(row, lane, admit);
  });
  if (ended) state.next_due = kNever;
}

void Backlog::offer(Delivery& delivery, const Admit& admit) {
  LaneState& state = of(Lane::kFirst);
  const Micros event_at = delivery.event_at;
  if (at_end()) {
    state.from.event_at = event_at + 1;
    if (consider(delivery, Lane::kFirst, admit)) return;
  }
  rewind(Lane::kFirst, kLongAgo, event_at);
}

// False when the row is wanted but there is no room for it.
bool Backlog::consider(Delivery& row, Lane lane, const Admit& admit) {
  if (ordered_ && row.order_key) {
    if (rows().heads.try_emplace(*row.order_key, row.event_at).first->second != row.event_at) return true;
  }
  if (row.lane != lane || rows().in_memory.contains(row.event_at)) return true;
  if (!admit(row)) return false;
  rows().in_memory.insert(row.event_at);
  ready_in(lane).push_back(std::move(row));
  return true;
}

bool Backlog::promote(QueueReader& reader, const std::string& subscription, const FreedKey& freed,
                      const Admit& admit) {
  auto next = reader.first_of_key(subscription, freed.key, freed.from);
  if (next && next->lane != Lane::kFirst) rewind(next->lane, next->due, next->event_at);
  // A row that the scan has not reached yet is left to the scan. Otherwise a few busy keys would fill the
  // ready list for ever, and the scan would never reach the rows of other keys.
  if (!next || (!at_end() && next->event_at >= of(Lane::kFirst).from.event_at)) {
    rows().heads.erase(freed.key);
    return true;
  }
  rows().heads[freed.key] = next->event_at;
  return consider(*next, Lane::kFirst, admit);
}

Delivery Backlog::take(Lane lane) {
  Delivery delivery = std::move(ready_in(lane).front());
  ready_in(lane).pop_front();
  return delivery;
}

bool Backlog::heads_key(const Delivery& delivery) const {
  const auto head = delivery.order_key ? rows_->heads.find(*delivery.order_key) : rows_->heads.end();
  return head != rows_->heads.end() && head->second == delivery.event_at;
}

void Backlog::finished(const Delivery& delivery) {
  rows().in_memory.erase(delivery.event_at);
  if (heads_key(delivery)) rows().freed.push_back({delivery.order_key.value_or(0), delivery.event_at + 1});
}

void Backlog::moved(const Delivery& delivery, Lane lane, Micros due) {
  rows().in_memory.erase(delivery.event_at);
  rewind(lane, due, delivery.event_at);
}

void Backlog::put_back(const Delivery& delivery) {
  if (delivery.lane == Lane::kFirst && heads_key(delivery)) {
    // Looking up this one key is cheaper than rewinding, which would scan the waiting rows of all keys again.
    rows().in_memory.erase(delivery.event_at);
    rows().freed.push_back({delivery.order_key.value_or(0), delivery.event_at});
  } else {
    moved(delivery, delivery.lane, delivery.due);
  }
}

void Backlog::rewind(Lane lane, Micros due, Micros event_at) {
  LaneState& state = of(lane);
  if (lane == Lane::kFirst) due = kLongAgo;
  state.from = std::min(state.from, Position{due, event_at});
  state.next_due = std::min(state.next_due, due);
}

void Backlog::rescan(bool ordered) {
  for (const Lane lane : kLanes) {
    // The first lane's scan skips rows only for ordering, so without that it need not start again.
    if (lane != Lane::kFirst || ordered || ordered_) rewind(lane, kLongAgo, kLongAgo);
  }
  ordered_ = ordered;
  if (!rows_) return;
  rows().freed.clear();
  std::erase_if(rows().heads,
                [&](const auto& head) { return !ordered || !rows().in_memory.contains(head.second); });
}

}  // namespace webhooks
