#include "core/backlog.h"

#include <algorithm>

namespace webhooks {

Micros Backlog::next_due(Lane lane) const {
  return lane == Lane::kFirst && !freed_.empty() ? kLongAgo : of(lane).next_due;
}

void Backlog::read(QueueReader& reader, const std::string& subscription, Lane lane, Micros now,
                   const Admit& admit) {
  for (; lane == Lane::kFirst && !freed_.empty(); freed_.pop_front()) {
    if (!promote(reader, subscription, freed_.front(), admit)) return;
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
    if (ordered_ && row.order_key && !heads_.contains(*row.order_key)) {
      heads_[*row.order_key] =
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
    if (heads_.try_emplace(*row.order_key, row.event_at).first->second != row.event_at) return true;
  }
  if (row.lane != lane || held_.contains(row.event_at)) return true;
  if (!admit(row)) return false;
  held_.insert(row.event_at);
  of(lane).ready.push_back(std::move(row));
  return true;
}

bool Backlog::promote(QueueReader& reader, const std::string& subscription, const FreedKey& freed,
                      const Admit& admit) {
  auto next = reader.first_of_key(subscription, freed.key, freed.from);
  if (next && next->lane != Lane::kFirst) rewind(next->lane, next->due, next->event_at);
  // What the scan has yet to reach is left to it, or busy keys would keep it from ever finding other keys.
  if (!next || (!at_end() && next->event_at >= of(Lane::kFirst).from.event_at)) {
    heads_.erase(freed.key);
    return true;
  }
  heads_[freed.key] = next->event_at;
  return consider(*next, Lane::kFirst, admit);
}

Delivery Backlog::take(Lane lane) {
  Delivery delivery = std::move(of(lane).ready.front());
  of(lane).ready.pop_front();
  return delivery;
}

bool Backlog::heads_key(const Delivery& delivery) const {
  const auto head = delivery.order_key ? heads_.find(*delivery.order_key) : heads_.end();
  return head != heads_.end() && head->second == delivery.event_at;
}

void Backlog::finished(const Delivery& delivery) {
  held_.erase(delivery.event_at);
  if (heads_key(delivery)) freed_.push_back({delivery.order_key.value_or(0), delivery.event_at + 1});
}

void Backlog::moved(const Delivery& delivery, Lane lane, Micros due) {
  held_.erase(delivery.event_at);
  rewind(lane, due, delivery.event_at);
}

void Backlog::put_back(const Delivery& delivery) {
  if (delivery.lane == Lane::kFirst && heads_key(delivery)) {
    // Rewinding would pass over every key's followers again.
    held_.erase(delivery.event_at);
    freed_.push_back({delivery.order_key.value_or(0), delivery.event_at});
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
    // Only ordering leaves rows behind the first lane's position.
    if (lane != Lane::kFirst || ordered || ordered_) rewind(lane, kLongAgo, kLongAgo);
  }
  ordered_ = ordered;
  freed_.clear();
  std::erase_if(heads_, [&](const auto& head) { return !ordered || !held_.contains(head.second); });
}

}  // namespace webhooks
